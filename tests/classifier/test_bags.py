"""The walk-through of docs/formats.md, from ROS bags to ONNX."""

import shlex
from pathlib import Path

import numpy as np
from manual import examples, invoke
from saved_formats import clouds, packets, scans, write_bag
from saved_formats import scene as moving_points

import mordjax as mj
from mordjax.data import write_table


def test_a_model_from_bags_answers_alike_for_a_bag_a_table_a_capture_and_in_onnx(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("robot").mkdir()
    (manifest,) = examples("formats", "csv")
    Path("robot/recordings.csv").write_text(manifest)
    for seed, row in enumerate(manifest.splitlines()[1:]):
        name, label, topic = row.split(",")
        recording = moving_points(seed, range(60), frame_period=0.1, ahead=2 if label == "person" else 4)
        write_bag(Path("robot", name), {topic: clouds(recording), "/other": clouds(moving_points())})
    new = moving_points(99, [*range(25), *range(27, 50)], frame_period=0.1)
    write_bag(
        Path("new.bag"), {"/ti_mmwave/radar_scan_pcl": clouds(new), "/ti_mmwave/radar_scan": scans(new)}
    )
    for _, command, *rest in map(shlex.split, examples("formats", "sh")[-1].splitlines()):
        rest += ["--method", "mlp", "--steps", "60", "--window", "10"] * (command == "train")
        assert invoke(command, *rest).exit_code == 0

    write_table(new, "new.csv")
    Path("new.dat").write_bytes(b"".join(packets(new)))
    model = mj.load_model("model")
    from_bag = model.predict(mj.read_recording("new.bag", topic="/ti_mmwave/radar_scan_pcl"))
    assert set(from_bag.labels) == {"person"}
    for source in (mj.read_recording("new.bag", topic="/ti_mmwave/radar_scan"), "new.csv", "new.dat"):
        answers = model.predict(source)
        np.testing.assert_array_equal(answers.frames, from_bag.frames)
        np.testing.assert_array_equal(answers.probabilities, from_bag.probabilities)

    # A node on the robot has the latest clouds, in the axes of ROS.
    names = {"clouds": [rows for _, rows in clouds(new)]}
    exec(examples("formats", "python")[-1], names)
    np.testing.assert_allclose(names["probabilities"], from_bag.probabilities[-1], atol=1e-5)
    assert names["label"] == "person"
