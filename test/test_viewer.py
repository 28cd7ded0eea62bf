"""The viewer, in headless Chromium and as a command."""

import json
import signal
import socket
import subprocess
import sys
from argparse import Namespace
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import torch
from browser import ViewerPage, chromium
from recordings import write_tum

from magic_moments_ros.cli.main import main
from magic_moments_ros.cli.viewer import Viewer, framing, viewing
from magic_moments_ros.core import Camera, render
from magic_moments_ros.core.poses import inverse, pose_from
from magic_moments_ros.evaluation.pictures import picture_of
from magic_moments_ros.io import save_map
from magic_moments_ros.mapping import Mapper
from magic_moments_ros.planning import plan_views

UP = framing.AXES["+z"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@contextmanager
def command(*words):
    """The process, and its first line as JSON. It must end cleanly on Ctrl-C."""
    words = [sys.executable, "-m", "magic_moments_ros.cli", *map(str, words)]
    words += ["--json", "--port", "0", "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, json.loads(process.stdout.readline())
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=30)[0], process.returncode) == ("", 0)
        finally:
            process.kill()


def green_pixels(picture):
    red, green, blue = picture.astype(int).transpose(2, 0, 1)
    return ((green > 200) & (green - red > 60) & (green - blue > 40)).sum()


def test_the_page_shows_what_the_renderer_gives(browser, small_map):
    plan = plan_views(small_map)
    with viewing(Namespace(view=True, port=0, browser=False)) as viewer:
        tab = ViewerPage(browser, viewer.url)
        viewer.status = "<b>as text</b>"
        tab.wait_for_text("There is no map yet")
        tab.wait_for_text("<b>as text</b>")
        viewer.show_map(small_map)
        viewer.show_plan(plan)
        tab.wait_for_text("utility, as a share of the best")
        tab.wait_until(lambda: green_pixels(tab.picture()) > 30)

        tab.page.get_by_role("checkbox", name="Candidates").click()
        tab.choose("Camera", "best view")
        height, width = tab.picture().shape[:2]
        focal = height / 2 / np.tan(framing.FIELD_OF_VIEW / 2)
        pose = framing.Shot.through(viewer.best_view).pose(UP)
        camera = Camera(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height, pose)

        def expect(name, variance):
            wanted = picture_of(render(viewer.splat_map.gaussians, camera, variance).arrays(), name)
            tab.wait_until(lambda: np.abs(tab.picture() - wanted.astype(int)).mean() < 2.5)

        expect("color", "total")
        tab.choose("Show", "depth variance")
        tab.wait_for_text("depth sigma (m)")
        expect("depth_variance", "total")
        tab.choose("Variance", "rendering")
        expect("depth_variance", "rendering")

        votes = torch.tensor([2.0, 5, 6, 3, 9]).repeat(len(small_map.gaussians), 1)
        viewer.show_map(replace(small_map, gaussians=replace(small_map.gaussians, votes=votes)))
        tab.choose("Show", "semantic variance")
        expect("semantic_variance", "total")
        viewer.show_map(small_map)
        expect("color", "total")

        tab.choose("Show", "colour variance")
        tab.choose("Variance", "fit")
        expect("color_variance", "fit")
        viewer.show_map(replace(small_map, gaussians=replace(small_map.gaussians, statistics=None)))
        expect("color_variance", "total")

        tab.page.mouse.move(100, 200)
        tab.page.mouse.wheel(0, 400)
        tab.wait_until(
            lambda: tab.page.get_by_label("Camera", exact=True).first.input_value() == "free"
        )
        assert all(url.startswith((viewer.url, "blob:", "data:")) for url in tab.requests)
        tab.page.close()


def test_the_running_nodes_are_shown(ros, browser, small_map, tmp_path):
    ros.start("active_mapping", initial_map=save_map(small_map, tmp_path / "map.ply"))
    with command("view", "--ros", "--namespace", "/robot") as (_, result):
        tab = ViewerPage(browser, result["url"])
        tab.wait_for_text(f"{len(small_map.gaussians):,} Gaussians, 12 keyframes")
        tab.wait_for_text("utility, as a share of the best")
        tab.wait_until(lambda: green_pixels(tab.picture()) > 30)
        tab.page.close()


@pytest.mark.parametrize("words", ["view map.ply", "map tum --out out --view --steps-per-frame 1"])
def test_a_command_serves_on_loopback_until_ctrl_c(words, small_map, frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_map(small_map, "map.ply")
    write_tum(tmp_path / "tum", frames[:2])
    with command(*words.split()) as (process, _):
        sockets = psutil.Process(process.pid).net_connections()
        assert [s.laddr.ip for s in sockets if s.status == "LISTEN"] == ["127.0.0.1"]
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)


def test_a_busy_port_is_passed_over_and_a_bad_address_refused(small_map, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with viewing(Namespace(view=True, port=port, browser=False)) as viewer:
            assert urlsplit(viewer.url).port > port
    assert main(["view", str(save_map(small_map, tmp_path / "map.ply")), "--host", "a..b"]) == 1
    assert "cannot listen on 'a..b'" in capsys.readouterr().err


def test_a_mapper_is_copied_only_while_someone_watches(frames):
    viewer, mapper = Viewer(), Mapper(device="cpu")
    mapper.add_frame(frames[0], steps=0)
    viewer.observe(mapper)
    assert viewer.splat_map is None
    viewer.watchers = 1
    viewer.observe(mapper)
    assert len(viewer.splat_map.path) == 1


@pytest.mark.parametrize("aspect", [0.5, 2.0])
def test_the_overview_holds_the_whole_map(small_map, aspect):
    pose = framing.overview(small_map, UP, aspect).pose(UP)
    x, y, z = (small_map.gaussians.means.numpy() @ inverse(pose)[:3, :3].T + inverse(pose)[:3, 3]).T
    extent = np.maximum(abs(x) / aspect, abs(y)) / z / np.tan(framing.FIELD_OF_VIEW / 2)
    assert 0.7 < np.quantile(extent, 0.97) < 1


def test_up_follows_the_cameras(small_map):
    assert framing.up_axis(small_map) == "+z"
    y_up = pose_from((0, 0, 0), (-1, 0, 0, 1)) @ small_map.path
    assert framing.up_axis(replace(small_map, path=y_up)) == "+y"
