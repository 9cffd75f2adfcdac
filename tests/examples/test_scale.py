import pytest
from torch.testing import assert_close

from examples import distributed, lightning_module
from examples.benchmarks import ten_million
from tann_pyg import NeuroTree, NeuroTreeDataset, NeuroTreeLoader
from tests.helpers import chain
from tests.ranks import on_two_ranks


def test_both_ranks_learn_from_one_file(tmp_path):
    first, second = on_two_ranks(lambda: distributed.train(tmp_path / "loops.pt", 3), tmp_path)
    assert first == second > 0.9


@pytest.mark.filterwarnings(
    "ignore:.*does not have many workers", "ignore:.*LeafSpec.*", "ignore:GPU available"
)
def test_lightning_puts_its_sampler_into_the_loader(tmp_path):
    trees = NeuroTreeDataset(range(20), lambda n: NeuroTree.from_edge_index(chain(n + 1), y=n + 1))

    class Hooked(lightning_module.Classifier):
        """Lightning copies a loader that a hook made in another way than one that it is given."""

        def predict_dataloader(self):
            return NeuroTreeLoader(trees, max_nodes=25)

        def predict_step(self, batch):
            return batch.y.tolist()

    def work():
        quiet = {"enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning_module.train(accelerator="cpu", devices=2, max_epochs=3, **quiet)
        aan = trainer.lightning_module.aan
        return {
            "weights": aan.state_dict(),
            "accuracy": trainer.callback_metrics["accuracy"],
            "batches": list(trainer.train_dataloader.batch_sampler),
            "predicted": trainer.predict(Hooked(aan)),
        }

    first, second = on_two_ranks(work, tmp_path)
    assert_close(first["weights"], second["weights"])
    assert first["accuracy"] > 0.9 and len(first["batches"]) == len(second["batches"])
    trained, predicted = (first[name] + second[name] for name in ("batches", "predicted"))
    assert sorted(number for batch in trained for number in batch) == [*range(160)]
    assert sorted(size for batch in predicted for size in batch) == [*range(1, 21)]
    assert max(map(sum, predicted)) <= 25 and max(map(len, predicted)) > 1


def test_the_benchmark_converts_and_trains_as_many_nodes_as_it_is_asked(run, tmp_path):
    [row] = run(ten_million, "--here", "--nodes", 5000, "--jobs", 1, "--folder", tmp_path)
    assert len(row) == 8 and 4000 < int(row[0].replace(",", "")) < 6000
    assert list(tmp_path.iterdir()) == []
