import json

from examples.papers import gates, texts


def test_a_leaf_for_each_sample_learns_xor_sooner_than_one_network(capsys):
    gates.main(["--seeds", "1"])
    [row] = [
        line for line in capsys.readouterr().out.splitlines() if line.startswith("| XOR | 0.2")
    ]
    alone, _, two, three = map(float, row.strip("| ").split(" | ")[2:])
    assert two == three < alone / 2


def test_the_text_tables_run_on_a_small_folder(tmp_path, capsys):
    rows = [("aa bb" if n % 2 else "yy zz", "ab"[n % 2]) for n in range(40)]
    for folder, name, line in [
        ("20newsgroups", "train.jsonl", lambda t, y: json.dumps({"text": t, "label": y})),
        ("20newsgroups", "test.jsonl", lambda t, y: json.dumps({"text": t, "label": y})),
        ("sms_spam", "SMSSpamCollection", lambda t, y: f"{y}\t{t}"),
    ]:
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / name).write_text("".join(f"{line(*row)}\n" for row in rows))
    texts.main([str(tmp_path), "--epochs", "10"])
    assert capsys.readouterr().out.count("100.0% / 1.000") == 2 * 5 * 4
