"""What the running nodes say of themselves, and do, when their work fails, stalls or ends."""

import textwrap
from pathlib import Path

import pytest

pytest.importorskip("magic_moments_ros.srv", reason="ROS and our services are not built")

import gsplat_on_host
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from magic_moments_ros.srv import LoadMap, NextBestView, RenderVariance, SaveMap
from nav_msgs.msg import OccupancyGrid
from recordings import messages_of, on, write_ros2
from robot import Robot
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from magic_moments_ros.evaluation.comparison import mean_psnr
from magic_moments_ros.io import load_map, save_map
from magic_moments_ros.nodes import harness
from magic_moments_ros.nodes.base import ERROR, LATCHED, OK, WARN

CHOOSE = NextBestView, "planner/next_best_view"


@pytest.fixture
def saved(tmp_path, small_map):
    return save_map(small_map, tmp_path / "earlier/map.ply")


@pytest.fixture
def start(ros, tmp_path, monkeypatch):
    """Starts an executable after some lines of Python. Its output goes to tmp_path/output."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")

    def start(executable, lines="", **parameters):
        preamble = (
            f"import magic_moments_ros.core, pathlib, time\nHERE = pathlib.Path({str(tmp_path)!r})"
        )
        program = "\n".join([preamble, textwrap.dedent(lines), harness._STARTING])
        with monkeypatch.context() as patch, (tmp_path / "output").open("a") as log:
            patch.setattr(harness, "_STARTING", program)
            return ros.start(executable, log, **parameters)

    return start


def wait_for_status(ros, node, level, words):
    arrays = ros.collect(DiagnosticArray, "/diagnostics")
    wanted = f"/robot/{node}", level
    ros.wait_for(
        lambda: any(
            (s.name, s.level) == wanted and words in s.message for a in arrays for s in a.status
        ),
        f"{node} to say {words}",
    )


def test_a_mapper_that_fails_is_an_error_with_one_traceback(ros, start, tmp_path, frames):
    lines = """
        from magic_moments_ros.nodes.trainer import Mapper, Trainer
        Trainer._map = lambda *_: 1 / 0
    """
    mapper = start("mapper", lines)
    Robot(ros, messages_of(frames)).wait_for_subscribers().send(messages_of(frames))
    wait_for_status(ros, "mapper", ERROR, "mapping a frame fails: ZeroDivisionError")
    ros.wait_until_settled(len(frames))
    assert "ZeroDivisionError" in ros.call(SaveMap, "mapper/save_map").message
    ros.stop(mapper)
    assert (tmp_path / "output").read_text().count("Traceback") == 1


HOLD_UP = """
    import importlib
    module = importlib.import_module("magic_moments_ros.nodes.{}")
    real = module.{name}

    def held_up(*arguments):
        if (HERE / "hold").exists():
            (HERE / "held").touch()
        while (HERE / "hold").exists():
            time.sleep(0.01)
        return real(*arguments)

    module.{name} = held_up
"""


@pytest.mark.parametrize("work", ["save", "load", "decode"])
def test_variance_flows_while_a_map_is_saved_loaded_or_decoded(
    ros, start, tmp_path, saved, frames, work
):
    if work == "decode":
        start("mapper", initial_map=saved)
        start("uncertainty", HOLD_UP.format("snapshots", name="read_ply"))
    else:
        module = "saving" if work == "save" else "mapper_node"
        lines = HOLD_UP.format(module, name=f"{work}_map")
        start("active_mapping", lines, initial_map=saved, autosave_period=0)
    images = ros.collect(Image, "uncertainty/color_variance")
    ros.wait_for(lambda: ros.call(RenderVariance, "uncertainty/render_variance").success, "the map")
    robot = Robot(ros, messages_of(frames)).wait_for_subscribers()

    (tmp_path / "hold").touch()
    try:
        if work == "decode":
            robot.send(messages_of(frames[:1]))
        else:
            kind, path = (SaveMap, tmp_path / "copy.ply") if work == "save" else (LoadMap, saved)
            client = ros.node.create_client(kind, f"mapper/{work}_map")
            ros.wait_for(client.service_is_ready, "the service")
            answer = client.call_async(kind.Request(path=str(path)))
        ros.wait_for((tmp_path / "held").exists, "the work to begin")
        robot.send(messages_of(frames[1:]))
        ros.wait_for(lambda: len(images) > 6, "variance images")
    finally:
        (tmp_path / "hold").unlink()
    if work != "decode":
        ros.wait_for(answer.done, "the answer")
        assert answer.result().success


def test_old_snapshots_are_freed(ros, start, saved, frames):
    lines = """
        import gc
        from magic_moments_ros.mapping.table import GaussianTable
        from magic_moments_ros.nodes.mapper_node import MapperNode, SplatMap
        health = MapperNode.health

        def with_counts(node):
            level, summary, figures = health(node)
            maps = [len(o.gaussians) for o in gc.get_objects() if type(o) is SplatMap]
            tables = [len(o) for o in gc.get_objects() if type(o) is GaussianTable]
            return level, summary, figures | {"held": sum(size > 100 for size in maps + tables)}

        MapperNode.health = with_counts
    """
    start("active_mapping", lines, initial_map=saved, autosave_period=0.5, plan_period=0)
    start("planner", ros_args=["-r", "__node:=far", "-r", "planner/next_best_view:=unused"])
    grids = ros.collect(OccupancyGrid, "planner/occupancy", LATCHED)
    Robot(ros, messages_of(frames)).wait_for_subscribers().send(messages_of(frames))
    assert ros.call(*CHOOSE).success
    ros.wait_for(lambda: grids and ros.figures("mapper")["saved to"], "a grid and a save")
    assert int(ros.figures("mapper")["held"]) >= 2
    assert ros.call(Trigger, "mapper/reset").success
    ros.wait_for(lambda: ros.figures("mapper")["held"] == "0", "the maps to go")


@pytest.mark.parametrize("apart", [False, True], ids=["one process", "apart"])
def test_no_goal_stays_latched_after_done_a_reset_or_a_load(ros, saved, apart):
    for executable in ("mapper", "planner") if apart else ("active_mapping",):
        ros.start(executable, initial_map=saved, plan_period=0)
    markers = ros.collect(MarkerArray, "planner/candidates", LATCHED)
    grids = ros.collect(OccupancyGrid, "planner/occupancy", LATCHED)

    def publishers():
        topics = "/robot/planner/goal_pose", "/robot/planner/best_view"
        found = (ros.node.get_publishers_info_by_topic(topic) for topic in topics)
        return {bytes(info.endpoint_gid) for infos in found for info in infos}

    def withdrawn_by(action):
        """A late subscriber's first message is then the next plan's."""
        before = publishers()
        assert action().success
        ros.wait_for(lambda: len(now := publishers()) == 2 and not now & before, "new publishers")

    def latched_goal():
        goals = ros.collect(PoseStamped, "planner/goal_pose", LATCHED)
        return ros.wait_for(lambda: goals, "the goal")[0]

    ros.wait_for(lambda: ros.call(*CHOOSE).success, "the map")
    first = ros.call(*CHOOSE)
    assert latched_goal() == PoseStamped(header=first.goals.header, pose=first.goals.poses[0])
    assert (first.goals.header.stamp.sec, first.goals.header.stamp.nanosec) == (0, 0)

    withdrawn_by(lambda: ros.call(*CHOOSE, candidates=first.views, rejected=first.views))
    late = ros.collect(PoseStamped, "planner/goal_pose", LATCHED)
    second = ros.call(*CHOOSE)
    assert ros.wait_for(lambda: late, "the next goal")[0].pose == second.goals.poses[0]
    assert second.goals.poses[0] != first.goals.poses[0]

    withdrawn_by(lambda: ros.call(LoadMap, "mapper/load_map", path=str(saved)))
    ros.wait_for(lambda: ros.call(*CHOOSE).success, "the loaded map")
    ros.wait_for(lambda: grids and 100 in grids[-1].data, "a floor plan")
    withdrawn_by(lambda: ros.call(Trigger, "mapper/reset"))
    ros.wait_for(lambda: [m.action for m in markers[-1].markers] == [Marker.DELETEALL], "no views")
    ros.wait_for(lambda: set(grids[-1].data) == {-1}, "an unknown floor")


def test_a_recording_that_ends_is_no_wrong_topic(ros, start, tmp_path, frames):
    start("mapper")
    ros.figures("mapper")
    ros.start("player", bag=write_ros2(tmp_path / "bag", messages_of(frames[:4])))
    wait_for_status(ros, "mapper", OK, "the input has ended")

    # A camera that falls silent, just after a frame that has no pose.
    messages = messages_of(frames[4:8])
    messages.remove(on(messages, "/tf")[-1])
    Robot(ros, messages).wait_for_subscribers().send(messages)
    ros.wait_until_settled(8)
    wait_for_status(ros, "mapper", WARN, "/robot/color/image has a publisher, but its images have")
    _, since_the_first_frame = (tmp_path / "output").read_text().split("Poses come from")
    assert "WARN" not in since_the_first_frame


@pytest.mark.skipif(bool(gsplat_on_host.obstacle()), reason=str(gsplat_on_host.obstacle()))
def test_the_nodes_with_gsplat_on_host_and_a_card_that_fills_up(ros, start, tmp_path, frames):
    on_card = """
        import atexit, gsplat_on_host, torch
        installed = gsplat_on_host.installed()
        installed.__enter__()
        atexit.register(installed.__exit__, None, None, None)
        from magic_moments_ros.mapping import mapper
        train_on = mapper.train_on

        def within_limit(table, *arguments):
            if (HERE / "full").exists() and len(table) > int((HERE / "full").read_text()):
                raise torch.OutOfMemoryError
            return train_on(table, *arguments)

        mapper.train_on = within_limit
    """
    nodes = start("active_mapping", on_card, device="cuda", steps_per_frame=2, autosave_period=0.5)
    far = ["-r", "__node:=far", "-r", "uncertainty/render_variance:=far/render_variance"]
    start("uncertainty", on_card, device="cuda", ros_args=far)
    images = ros.collect(Image, "uncertainty/depth_variance_viz")
    clouds = ros.collect(PointCloud2, "mapper/cutaway_variance", LATCHED)
    assert ros.figures("mapper")["device"] == "cuda"
    robot = Robot(ros, messages_of(frames)).wait_for_subscribers()
    robot.send(messages_of(frames[:10]))
    ros.wait_until_settled(10)
    ros.wait_for(lambda: images and clouds, "pictures and a cloud")
    ros.wait_for(lambda: ros.call(RenderVariance, "far/render_variance").success, "a snapshot")
    assert ros.call(*CHOOSE, count=2).success

    whole = int(ros.figures("mapper")["gaussians"])
    (tmp_path / "full").write_text(str(whole - 100))
    robot.send(messages_of(frames[10:11]))
    wait_for_status(ros, "mapper", WARN, "the map from before is in")
    assert ros.stop(nodes) == 0
    kept, coarser = map(load_map, sorted(tmp_path.glob("magic_moments/*/map.ply")))
    assert len(kept.gaussians) >= whole > len(coarser.gaussians)
    assert mean_psnr(kept.gaussians, frames[:10]) > 20
    assert "Traceback" not in (tmp_path / "output").read_text()
