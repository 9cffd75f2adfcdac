"""Depths 1 to 5 on two text sets, as in section 6 of "Trie-Augmented Neural Networks".

Run it as `python -m examples.papers.texts FOLDER`. It follows the paper: 2,000 TF-IDF features, a
random 80/20 split, a fresh expert in each leaf, and Adam. The experts have one narrow hidden layer
where the paper's have two wide ones, so that the table takes minutes.
"""

import torch
import torch.nn.functional as F
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import LabelEncoder

from examples.benchmarks.corpora import all_newsgroups, sms_spam
from examples.benchmarks.timing import print_header, print_row
from examples.papers.experts import EXPERTS
from examples.papers.loop import folder_parser
from tann_pyg.nn import TANN
from tann_pyg.transforms import TrieRouter

COMPARED = ["feed-forward", "feed-forward, dropout", "recurrent", "recurrent, dropout"]


def predictions(expert, router, x, y, x_test, args):
    torch.manual_seed(0)
    model = TANN(router.trie, lambda: EXPERTS[expert](x.size(1), args.width, int(y.max()) + 1))
    optimizer, leaf = torch.optim.Adam(model.parameters(), 3e-3, fused=True), router(x)
    for _ in range(args.epochs):
        for batch in torch.randperm(len(x)).split(128):
            optimizer.zero_grad()
            F.cross_entropy(model(x[batch], leaf[batch]), y[batch]).backward()
            optimizer.step()
    with torch.no_grad():
        return model.eval()(x_test, router(x_test)).argmax(dim=1)


def compare(name, texts, labels, args):
    y = torch.tensor(LabelEncoder().fit_transform(labels))
    train, test, y, y_test = train_test_split(texts, y, test_size=0.2, random_state=0)
    vectorizer = TfidfVectorizer(max_features=2000).fit(train)
    x, x_test = (torch.tensor(vectorizer.transform(t).toarray()).float() for t in (train, test))
    print_header(f"{name}: accuracy / weighted F1", *COMPARED, "% of samples in each leaf")
    for depth in range(1, 6):
        router = TrieRouter(depth, split=args.split).fit(x)
        found = [predictions(expert, router, x, y, x_test, args) for expert in COMPARED]
        scores = [
            f"{accuracy_score(y_test, each):.1%} / {f1_score(y_test, each, average='weighted'):.3f}"
            for each in found
        ]
        counts = router(x).unique(return_counts=True)[1].sort(descending=True).values
        print_row(f"depth {depth}", *scores, " ".join(f"{100 * n / len(x):.2f}" for n in counts))


def main():
    parser = folder_parser(__doc__)
    parser.add_argument("--split", default="threshold", help="or learned, or balanced")
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=6)
    args = parser.parse_args()
    compare("20 Newsgroups", *all_newsgroups(args.folder), args)
    compare("SMS spam", *sms_spam(args.folder), args)


if __name__ == "__main__":
    main()
