"""Outside SCPI clients against the scope simulators."""

import json
import math
from contextlib import closing, contextmanager
from pathlib import Path

import ds1054z
import numpy as np
import pytest
import pyvisa
from vxi11 import vxi11

from support.sim import start_sim
from support.vxi11_relay import HOST, start_vxi11_relay

# A sine on the steps of 0.02 V that a DS1054Z has at 0.5 V a division. It needs two reads from memory.
SAVED = np.round(np.sin(np.arange(300_000) * math.tau / 50_000) * 75) * 0.02


@contextmanager
def visa(sim):
    with closing(pyvisa.ResourceManager("@py")) as manager:
        address = f"TCPIP::{HOST}::{sim.port}::SOCKET"
        yield manager.open_resource(address, read_termination="\n", write_termination="\n", timeout=60_000)


def visa_volts(scope, channel, mode, form="BYTE"):
    scope.write(f":WAV:SOUR {channel};MODE {mode};FORM {form}")
    _, _, points, *_, increment, origin, reference = scope.query_ascii_values(":WAV:PRE?")
    codes = []
    for start in range(0, int(points), 125_000):
        scope.write(f":WAV:STAR {start + 1};STOP {start + 125_000}")
        codes += scope.query_binary_values(":WAV:DATA?", datatype="B" if form == "BYTE" else "H")
    return (np.array(codes) - origin - reference) * increment


@contextmanager
def ds1054z_client(sim):
    with start_vxi11_relay(sim.port) as relay:

        class Relayed(ds1054z.DS1054Z):
            def open(self):
                self.client = self.client or vxi11.CoreClient(HOST, relay.port)
                super().open()

        with closing(Relayed(HOST)) as scope:
            scope.timeout = 60
            yield scope


@pytest.fixture
def playing(tmp_path):
    path = tmp_path / "saved.csv"
    rows = np.column_stack([np.arange(len(SAVED)) * 2e-8, SAVED])
    np.savetxt(path, rows, fmt=["%.8f", "%.2f"], delimiter=",", header="time_s,volts", comments="")
    with start_sim("ds1054z", "--play", str(path)) as sim:
        sim.control("panel", text=":STOP")
        yield sim


def test_outside_clients_get_every_sample_of_a_capture(playing):
    with visa(playing) as scope:
        np.testing.assert_allclose(visa_volts(scope, "CHAN1", "RAW"), SAVED, atol=1e-9)
    with ds1054z_client(playing) as scope:
        np.testing.assert_allclose(scope.get_waveform_samples(1, "RAW"), SAVED, atol=1e-9)
        assert scope.get_channel_measurement(1, "frequency") == pytest.approx(1000, rel=0.01)


def test_pyvisa_reads_words_from_a_dho():
    with start_sim("dho804") as sim, visa(sim) as scope:
        scope.write(":STOP")
        volts = visa_volts(scope, "CHAN2", "NORM", "WORD")
        np.testing.assert_allclose(volts, scope.query_ascii_values(":WAV:FORM ASC;DATA?"), atol=1e-5)
        assert (len(volts), volts[490], volts[510]) == pytest.approx((1000, 0, 3), abs=0.02)


def test_ds1054z_places_a_short_trace_and_takes_a_screenshot():
    with start_sim("ds1054z") as sim, ds1054z_client(sim) as scope:
        assert scope.get_channel_measurement(1, "frequency") is None
        assert scope.display_data.startswith(b"\x89PNG")
        scope.stop()
        for offset, missing in [(-1e-3, range(200)), (1e-3, range(1000, 1200))]:
            scope.timebase_offset = offset
            assert list(np.flatnonzero(np.isnan(scope.get_waveform_samples(2)))) == list(missing)


@pytest.mark.parametrize(("model", "form", "depth"), [("ds1054z", "BYTE", 300_000), ("dho804", "WORD", 1_000_000)])
def test_labgate_gets_the_volts_that_outside_clients_get(labgate, model, form, depth):
    with start_sim(model) as sim:
        sim.control("panel", text=f":CHAN3:DISP ON;SCAL 0.5;OFFS -0.3;:ACQ:MDEP {depth};:STOP")
        (labgate.home / "labgate.toml").write_text(sim.table("scope", "rigol-scope"))
        with labgate.serve() as agent:
            trace = agent.call("get_waveform", channel="CHAN3", raw_data=True)
            manifest = Path(agent.call("export_acquisition", channels=["CHAN3"])["manifest"]["path"])
        (channel,) = json.loads(manifest.read_text())["channels"]
        codes = np.load(manifest.parent / channel["file"]).astype(float)
        exported = (codes - channel["y_origin"] - channel["y_reference"]) * channel["y_increment"]
        assert (len(exported), np.ptp(exported)) == pytest.approx((depth, 2.15), abs=0.1)

        with visa(sim) as scope:
            np.testing.assert_allclose(trace["voltages_v"], visa_volts(scope, "CHAN3", "NORM", form), atol=1e-5)
            np.testing.assert_allclose(exported, visa_volts(scope, "CHAN3", "RAW"), atol=1e-9)
        if model == "ds1054z":
            with ds1054z_client(sim) as scope:
                np.testing.assert_allclose(trace["voltages_v"], scope.get_waveform_samples(3), atol=1e-5)
                np.testing.assert_allclose(trace["times_s"], scope.waveform_time_values, atol=1e-9)
                np.testing.assert_allclose(exported, scope.get_waveform_samples(3, "RAW"), atol=1e-9)

    with start_sim("ds1054z", "--play", trace["csv"]["path"]) as player, visa(player) as scope:
        shown = next(number for number in range(1, 5) if scope.query(f":CHAN{number}:DISP?") == "1")
        scope.write(":STOP")
        np.testing.assert_allclose(visa_volts(scope, f"CHAN{shown}", "RAW"), trace["voltages_v"], atol=0.0101)
