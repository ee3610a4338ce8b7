from importlib.util import find_spec

import pytest

from tests.training.launching import torchrun


@pytest.mark.skipif(not find_spec("transformers"), reason="transformers is not installed")
@pytest.mark.parametrize("ranks", [1, 2])
def test_trainer_evaluates_each_clip_once_on_any_number_of_ranks(sets, tmp_path, ranks):
    output = torchrun(ranks, "-m", "tests.training.evaluating_rank", sets / "valid", cwd=tmp_path)
    assert output.count(f"of {ranks} found what a plain loop does") == ranks
