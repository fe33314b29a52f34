"""What a file is, where it is of a kind that is not read."""

import re

from mordjax.capture.packets import MAGIC

_AS_TABLE = "Save its points as a CSV table with the columns frame, x, y and z."
TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".log", ".yaml", ".yml", ".gz")

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".ods")
"""These are zip archives."""


def _spelt_out(digits: str, gap: str, any_byte: str) -> str:
    """The magic word, and then more bytes in the same form. A table may have a column with the word alone."""
    return gap.join(digits.format(byte) for byte in MAGIC) + f"(?:{gap}{any_byte}){{16}}"


# A dump may begin each line with an offset, and end it with the same bytes as characters.
_LINE_BREAK = r"(?: {2}[^\r\n]{0,18}\r?\n[0-9a-f]{4,8}:? +)"
_HEX_GAP = rf"(?:{_LINE_BREAK}|[\s,;:'\"-]{{0,6}}(?:0x|\\x)?)"
_PACKETS_AS_TEXT = {
    "hexadecimal": "|".join(
        [
            _spelt_out("0{}", _HEX_GAP, "[0-9a-f]{2}"),
            _spelt_out("{}", r"[\s,;'\"]{1,6}0x", "[0-9a-f]{1,2}"),
            r"\\x02\\x01\\x04\\x03\\x06\\x05\\x08\\x07",
            r"0102 0304 0506 0708\s",
        ]
    ),
    "decimal": _spelt_out("{}", r"(?:\.0{1,18}(?:e\+00)?)?[\s,;|\"]{1,6}", r"\d{1,3}(?:\.\d{1,18}e\+0\d)?"),
    "Base64": "(?-i:AgEEAwYFCA)",
}
_ADC = "raw ADC samples, and no points. Detect the points first, or record them with the demo firmware."
_SIGNATURES = {
    rb"MATLAB \d": "is a MATLAB file. Save its points with writetable, with the columns frame, x, y and z.",
    rb"\x89HDF": f"is an HDF5 file. {_AS_TABLE}",
    rb"\x80[\x02-\x05][\x95\]}(c]": f"is a Python pickle, which is not safe to open. {_AS_TABLE}",
    rb"(?s)PK\x03\x04.{26}[^\0]{1,100}\.npy": f"is a NumPy archive of several arrays. {_AS_TABLE}",
    rb"PK\x03\x04|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh\d1AY": "is an archive. Unpack it first.",
    rb"rosbag2_bagfile_information:": "describes a ROS 2 bag. Give the folder that holds it.",
    rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\x0a\x0d\x0d\x0a": f"is a network capture. A DCA1000's holds {_ADC}",
    rb"# \.PCD|VERSION [.\d]+\s+FIELDS|ply\s+format|LASF": f"is one point cloud, with no frames. {_AS_TABLE}",
    rb"(?s)\x89PNG|\xff\xd8\xff[\xe0\xe1]|GIF8|.{4}ftyp|RIFF.{4}AVI": "is a picture or a video.",
    rb"version https://git-lfs": "is a Git LFS pointer, and not the recording. Run `git lfs pull`.",
    rb"(?i)\s*<(!doctype )?html": "is a web page, and not the recording. Download the raw file.",
}
_ANYWHERE = {
    rb"(?:\d[+-]\d[\d.]{0,20}[ij]\)?[\s,;]{1,9}\(?-?[\d.]{0,20}){8}": (
        f"holds complex numbers, such as {_ADC}"
    ),
    rb"\n---\s{1,4}header:|\A%time,field\.": (
        "holds ROS messages other than PointCloud2 and TI's RadarScan. Print the radar's topic."
    ),
}
_MISNAMED = {
    rb"\A#ROSBAG V": ("a ROS 1 bag, perhaps one that `rosbag reindex` must close first", ".bag"),
    rb"\A\x89MCAP": ("an MCAP file", ".mcap"),
    rb"\ASQLite format 3": ("an SQLite database, as a ROS 2 bag has", ".db3"),
    rb"(?m)^point_(id|step): \d|field\.point_(id|step)": ("the text of ROS messages", *TEXT_SUFFIXES),
    rb'"frameData":': ("a replay of TI's visualizer", ".json"),
    re.escape(MAGIC): ("a raw capture of TI's packets", ".dat", ".bin"),
}
"""Kinds that are read, but only under these suffixes."""


def packets_as_text(top: bytes) -> str | None:
    """The fault and the fix, if a file that begins with `top` spells out TI's packets."""
    for form, pattern in _PACKETS_AS_TEXT.items():
        if re.search(pattern.encode(), top, re.IGNORECASE):
            return (
                f"holds TI's packets written out as {form} text. "
                "Turn the text back into bytes, and save those as a .dat file."
            )
    return None


def describe_unreadable(top: bytes, suffix: str) -> str | None:
    """What a file that begins with `top` is, and the fix. None where its own reader knows better."""
    if re.match(rb"(?s)\x89MCAP.{16}ros1", top):
        return "is an MCAP file of ROS 1 messages. Give the bag that it was made from."
    for pattern, (kind, *suffixes) in _MISNAMED.items():
        if re.search(pattern, top):
            fix = "Unpack it first" if suffix == ".gz" else f"End its name in {suffixes[0]}"
            return None if suffix in suffixes else f"is {kind}. {fix}."
    if suffix == ".cfg":
        return "is a radar's configuration, and not a recording. Give it to `capture` as --config."
    if suffix in _WORKBOOKS and top.startswith(b"PK"):
        return None
    found = [text for pattern, text in _SIGNATURES.items() if re.match(pattern, top)]
    found += [text for pattern, text in _ANYWHERE.items() if re.search(pattern, top)]
    return packets_as_text(top) or next(iter(found), None)
