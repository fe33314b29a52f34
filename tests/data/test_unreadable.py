import base64
import io
import pickle
import struct

import numpy as np
import pytest
from saved_formats import TEXT_FORMATS, packets, scene
from scipy.io import savemat

from mordjax import MordjaxError, read_recording

PACKETS = list(packets(scene()))
STREAM = b"".join(PACKETS)


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def dump(line, width=16):
    return "\n".join(line(at, STREAM[at : at + width]) for at in range(0, len(STREAM), width))


def numbered(packet):
    return ",".join(map(str, packet[:64]))


KINDS = {
    "spaced.txt": (dump(lambda _, row: row.hex(" ").upper()), "hexadecimal"),
    "joined.hex": (STREAM.hex(), "hexadecimal"),
    "c_array.txt": (", ".join(map(hex, STREAM)), "hexadecimal"),
    "xxd.log": (dump(lambda at, row: f"{at:08x}: {row.hex(' ', 2)}  ................"), "hexadecimal"),
    "python.txt": ("\n".join(map(repr, PACKETS)), "hexadecimal"),
    "hex.dat": (STREAM.hex(" "), "hexadecimal"),
    "cell.csv": ("time,raw\n" + "\n".join(f'{i},"{list(p)}"' for i, p in enumerate(PACKETS)), "decimal"),
    "column.csv": (saved(lambda file: np.savetxt(file, list(STREAM))), "decimal"),
    "features.csv": (
        "frame,"
        + ",".join(f"b{i}" for i in range(64))
        + "".join(f"\n{i},{numbered(p)}" for i, p in enumerate(PACKETS)),
        "decimal",
    ),
    "base64.txt": (base64.b64encode(STREAM), "Base64"),
    "adc.csv": ("12+3i,-4-15i,7+0i,-21+9i\n" * 9, "ADC samples"),
    "points.mat": (saved(lambda file: savemat(file, {"points": np.ones((9, 4))})), "MATLAB"),
    "points.bin": (saved(lambda file: savemat(file, {"points": np.ones((9, 4))})), "MATLAB"),
    "points.pkl": (pickle.dumps([1.0] * 9), "pickle"),
    "points.npz": (saved(lambda file: np.savez(file, points=np.ones(9))), "NumPy archive"),
    "cloud.pcd": ("# .PCD v0.7\nVERSION 0.7\nFIELDS x y z\n", "one point cloud"),
    "pointer.dat": ("version https://git-lfs.github.com/spec/v1\nsize 9\n", "Git LFS"),
    "profile.cfg": ("frameCfg 0 2 96 0 55 1 0\n", "configuration"),
    "capture.txt": (STREAM, r"raw capture.*\.dat"),
    "old.mcap": (b"\x89MCAP0\r\n\x01" + struct.pack("<QI4sI", 12, 4, b"ros1", 0), "ROS 1 messages"),
    "run.bag.active": (b"#ROSBAG V2.0\n", "ROS 1 bag.*reindex"),
    "replay.txt": (TEXT_FORMATS["replay"][1](scene()), r"replay.*\.json"),
    "echo.dat": (TEXT_FORMATS["scan blocks"][1](scene()), r"ROS messages.*\.txt"),
}


@pytest.mark.parametrize("name", KINDS)
def test_what_is_not_read_is_refused_as_what_it_is(tmp_path, name):
    content, kind = KINDS[name]
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(MordjaxError, match=f"{name}: .*{kind}") as refusal:
        read_recording(tmp_path / name)
    assert not any(word in str(refusal.value).partition(name)[2] for word in ("baud", "cable", "UTF-8"))


def test_a_table_that_logs_the_magic_word_is_a_table_with_its_own_faults(tmp_path):
    path = tmp_path / "points.csv"
    rows = "magic,frame,x,y\n" + "".join(f"0201040306050807,{frame},0.5,1.5\n" for frame in (1, 1, 2, 2))
    path.write_text(rows)
    assert len(read_recording(path)) == 2
    path.write_text(rows + "0201040306050807,3,oops,1.5\n")
    with pytest.raises(MordjaxError, match="x is 'oops'"):
        read_recording(path)
