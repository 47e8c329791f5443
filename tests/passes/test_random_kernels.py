import pytest
from passes.random_kernels import compare


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.one_in(2)
def test_a_random_kernel_gives_pythons_answer(seed, tmp_path):
    assert compare(seed, tmp_path) > 0
