"""Choosing a device: building gsplat, and the trial that a GPU has to pass."""

import os
import shutil
import sys

import pytest
import torch

from magic_moments_ros.cli import checks
from magic_moments_ros.core import choose_device, cuda
from magic_moments_ros.core.cuda import trial
from magic_moments_ros.errors import DeviceError

pytest.importorskip("gsplat")


@pytest.fixture(autouse=True)
def no_earlier_trial(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))


@pytest.fixture
def a_gpu_is_reported(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    cuda.load_gsplat.cache_clear()
    yield
    cuda.load_gsplat.cache_clear()


def test_cuda_without_a_device_says_so(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    cuda.load_gsplat.cache_clear()
    assert choose_device("auto").type == "cpu"
    with pytest.raises(DeviceError, match="no CUDA device"):
        choose_device("cuda")


@pytest.mark.usefixtures("a_gpu_is_reported")
@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("a.cu: error: unsupported GNU", r"a\.cu: error: unsupported GNU"),
        ("a.h: fatal error: cuda_runtime.h: No such file or directory", ".* point CUDA_HOME at .*"),
    ],
)
def test_a_failed_build_shows_the_compiler_s_error(monkeypatch, said, shown):
    def fail():
        raise RuntimeError("Error building\n" + "noise\n" * 500 + said)

    monkeypatch.setattr(cuda.build, "_compile", fail)
    with pytest.raises(DeviceError, match=f"Error building\n{shown}$"):
        choose_device("cuda")


@pytest.mark.usefixtures("a_gpu_is_reported")
def test_gsplat_gets_the_environment_s_ninja_with_nothing_activated(monkeypatch, tmp_path):
    import ninja

    class Backend:
        @property
        def _C(self):
            return shutil.which("ninja")

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", Backend())
    assert cuda.build._compile() == os.path.join(ninja.BIN_DIR, "ninja")
    assert os.environ["PATH"] == str(tmp_path)


@pytest.fixture
def trials(card, monkeypatch, tmp_path):
    """Runs the real child with the host's card, after some lines that spoil it. Counts its runs."""
    log, child = tmp_path / "runs", trial._CHILD
    log.write_text("")

    def spoil(lines=""):
        program = [
            f"print(file=open({str(log)!r}, 'a'), end='.', flush=True)",
            "import magic_moments_ros.core, gsplat_on_host, gsplat, os, torch",
            "from magic_moments_ros.core import cuda",
            "installed = gsplat_on_host.installed(); card = installed.__enter__()",
        ]
        monkeypatch.setattr(trial, "_CHILD", "\n".join([*program, lines, child]))
        return lambda: len(log.read_text())

    return spoil


def test_auto_tries_a_gpu_once_for_each_card_and_doctor_tries_it_again(trials, monkeypatch):
    runs = trials()
    assert [choose_device("auto").type for _ in range(2)] == ["cuda", "cuda"]
    assert runs() == 1
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: "another card")
    runs = trials("os.abort()")
    assert (choose_device("auto").type, runs()) == ("cpu", 2)
    trials()
    assert [finding.level for finding in checks.device()] == ["ok", "ok"]
    assert (choose_device("auto").type, runs()) == ("cuda", 3)


@pytest.mark.parametrize(
    ("lines", "cause", "kept"),
    [
        ("cuda.rasterization._project_nothing = gsplat.fully_fused_projection", "SIGFPE", True),
        ("cuda.rasterization.NEAR_PLANE = 2.0", "render of the same map, color differs", True),
        ("cuda.adam_step = lambda *_: None", "own map, color differs", True),
        ("cuda.rasterization._upload = lambda a, _: torch.tensor(a)", "same device", True),
        ("cuda.build._compile = lambda: None", "no nvcc", False),
        ("card.capacity = 0", "out of memory", False),
    ],
    ids=["crash", "wrong image", "wrong training", "error", "no compiler", "no memory"],
)
def test_a_gpu_that_fails_its_trial_is_left_alone_with_the_reason(
    trials, caplog, lines, cause, kept
):
    runs = trials(lines)
    for _ in range(2):
        caplog.clear()
        assert choose_device("auto").type == "cpu"
        assert cause in caplog.text
    assert runs() == (1 if kept else 2)
    assert choose_device("cuda").type == "cuda"


def test_doctor_names_a_failed_trial(trials):
    trials("os.abort()")
    about_gsplat, about_device = checks.device()
    assert (about_gsplat.level, about_device.detail[:3]) == ("warning", "cpu")
    assert "SIGABRT" in about_gsplat.detail
