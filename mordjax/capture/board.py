"""The virtual radar's firmware: what TI's demo answers to each line on its CLI port."""

from collections.abc import Collection

from mordjax.capture.config import Config
from mordjax.capture.dialogue import PROMPT, SINGLE_PORT_BAUD
from mordjax.capture.packets import LOW_POWER_SDK, PLATFORMS, XWRL6432
from mordjax.capture.ports import CLI_BAUD
from mordjax.errors import MordjaxError

FAULTS = {
    "stray-bytes": "the first sensorStop arrives garbled",
    "old-firmware": "calibData is not recognised",
    "no-prompt": "the CLI port never answers",
    "start-hangs": "sensorStart never answers",
    "silent": "the data port sends nothing",
    "wrong-baud": "the data is garbled at every rate",
    "no-points": "packets count points and carry none",
    "drop-bytes": "every fifth packet loses a byte",
    "stall": "the data stops after 20 packets",
    "unplug": "the ports vanish after 20 packets",
    "low-power": "the board was left running with lowPowerCfg 1, and takes no commands",
    "ignores-stop": "once started, the board takes no more commands",
    "long-range": "packets carry the last subframe's index, and only 250 of the points that they count",
}

# Every family's commands together: enough to catch a misspelt line, not a .cfg for the wrong chain.
_COMMANDS = """
    adcCfg adcDataSource adcLogging adcbufCfg advFrameCfg allocationParam analogMonitor antGeometry0
    antGeometry1 antGeometryCfg antPhaseRot antennaCalibParams aoaFovCfg baudRate boundaryBox bpmCfg calibData
    calibDcRangeSig cfarCfg cfarFovCfg channelCfg chirpCfg chirpComnCfg chirpTimingCfg classifierCfg
    clutterRemoval compRangeBiasAndRxChanPhase compressionCfg configDataPort CQRxSatMonitor CQSigImgMonitor
    ddmPhaseShiftAntOrder dfeDataOutputMode dynamic2DAngleCfg dynamicRACfarCfg dynamicRangeAngleCfg
    extendedMaxVelocity factoryCalibCfg fineMotionCfg flushCfg fovCfg frameCfg gatingParam guiMonitor
    intfMitigCfg localMaxCfg lowPower lowPowerCfg lvdsStreamCfg maxAcceleration measureRangeBiasAndRxChanPhase
    microDopplerCfg multiObjBeamForming nearFieldCfg peakGrouping presenceBoundaryBox profileCfg rangeSelCfg
    sensorPosition sensorStart sensorStop sigProcChainCfg stateParam staticBoundaryBox staticRACfarCfg
    staticRangeAngleCfg subFrameCfg trackingCfg version
"""
_FIXED_AFTER_START = ("channelCfg", "adcCfg", "lowPower")
_EXCEPTION = "Exception: mss_main.c, line 1."


class Board:
    """The state of a board that sends packets with these header words."""

    def __init__(self, version: int, platform: int, frame_period: float, faults: Collection[str]) -> None:
        if unknown := sorted(set(faults) - set(FAULTS)):
            raise MordjaxError(f"There is no fault {unknown[0]!r}. Choose from {', '.join(FAULTS)}.")
        self.platform = PLATFORMS[platform][0]
        self.sdk = tuple(version.to_bytes(4))
        self.frame_period = frame_period
        self.faults = set(faults)
        self.is_xwrl = self.sdk[0] >= LOW_POWER_SDK
        self.single_port = platform == XWRL6432[1]
        self.cli_baud = CLI_BAUD
        self._data_baud = 921_600 if self.sdk < (4,) else 852_272 if self.sdk < (4, 4) else 3_125_000
        if self.is_xwrl:
            self._data_baud = SINGLE_PORT_BAUD
        self.running = True
        self.heard: list[str] = []
        """Every line received."""
        self._dead = bool(self.faults & {"no-prompt", "low-power"})
        self._settings: dict[str, str] = {}
        self._first_settings: list[str | None] | None = None

    @property
    def data_baud(self) -> int:
        return self.cli_baud if self.single_port else self._data_baud

    def answer(self, line: str) -> bytes:
        """The echo, the reply and the next prompt."""
        self.heard.append(line)
        if self._dead:
            return b""
        reply = self._reply(line) if line.strip() else ""
        text = "".join(f"{part}\n\r" for part in reply.splitlines())
        return f"{line}\r\n{text}".encode() + (b"" if self._dead else PROMPT)

    def _reply(self, line: str) -> str:
        if line.startswith("%"):
            return "Skipped"
        name, *arguments = filter(None, line.split(" "))
        if name == "sensorStop" and "stray-bytes" in self.faults:
            self.faults.remove("stray-bytes")
            name = "\xfe" + name
        if name not in _COMMANDS.split() or (name == "calibData" and "old-firmware" in self.faults):
            return f"'{name}' is not recognized as a CLI command"
        frame_arguments = 6 if self.is_xwrl else 8 if self.sdk[0] == 4 else 7
        counts = {"frameCfg": frame_arguments, "channelCfg": 3, "baudRate": 1, "configDataPort": 2}
        sets_rate = name in ("baudRate", "configDataPort")
        if len(arguments) != counts.get(name, len(arguments)) or (sets_rate and not _is_rate(arguments[0])):
            return "Error: Invalid usage of the CLI command\nError -1"
        if name == "version":
            sdk = ".".join(f"{part:02}" for part in self.sdk)
            return f"{'Platform':24}: {self.platform}\n{'mmWave SDK Version':24}: {sdk}\nDone"
        if name == "sensorStop":
            was_running, self.running = self.running, False
            return "Done" if was_running else "Ignored: Sensor is already stopped\nDone"
        if self.running:
            return "Ignored: This command is not allowed after sensor has started\nDone"
        if name == "sensorStart":
            return self._start()
        if name == "baudRate":
            self.cli_baud = int(arguments[0])
        elif name == "configDataPort":
            self._data_baud = int(arguments[0])
        self._settings[name] = line
        return "Done"

    def _start(self) -> str:
        fixed = [self._settings.get(name) for name in _FIXED_AFTER_START]
        if "start-hangs" in self.faults or self._first_settings not in (None, fixed):
            self._dead = True
            return "" if "start-hangs" in self.faults else _EXCEPTION
        try:
            period = Config.parse("\n".join(self._settings.values())).frame_period
        except MordjaxError:
            period = None
        if not period:
            return "Error: Full configuration must be provided before sensor can be started\nError -1"
        self._first_settings, self.frame_period, self.running = fixed, period, True
        # In low-power mode, TI's firmware deletes the task that reads commands.
        is_low_power = self._settings.get("lowPowerCfg", "0").split()[-1] != "0"
        self._dead = is_low_power or "ignores-stop" in self.faults
        return "Done"


def _is_rate(word: str) -> bool:
    return word.isdecimal() and 0 < int(word) <= 3_125_000
