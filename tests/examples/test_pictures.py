from pathlib import Path

from examples import pictures


def test_the_script_draws_each_picture_of_the_manual(tmp_path):
    pictures.main(tmp_path, epochs=1)
    drawn = {file.name for file in tmp_path.glob("*.png")}
    kept = {file.name for file in (Path(__file__).parents[2] / "docs/images").iterdir()}
    assert len(drawn) == 4 and drawn <= kept
