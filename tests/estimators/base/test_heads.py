import torch
import torch.nn.functional as F

from tann_pyg.estimators.base.heads import CosineHead
from tests.helpers import assert_same_function


def test_a_logit_is_a_scaled_cosine():
    head, h = CosineHead(7, 3), torch.randn(5, 7, requires_grad=True)
    features, directions = head.features(h), head.directions.weight
    expected = head.scale * F.cosine_similarity(features[:, None], directions, dim=2)
    assert_same_function(head(features), expected, [h, directions], atol=1e-4, rtol=1e-4)
