"""Notebook use: the example in a Jupyter kernel, progress, figures and access to metrics."""

import base64
import json
import tempfile

import numpy as np
import pytest
from helpers import ROOT_DIRECTORY
from jupyter_client import KernelManager

import mal_cli

NOTEBOOK_PATH = ROOT_DIRECTORY / "examples/notebook.ipynb"


@pytest.fixture
def execute_cell(monkeypatch):
    """Yield a function that runs code in a new kernel and returns the displayed MIME bundles."""
    monkeypatch.delenv("MPLBACKEND", raising=False)
    # pytest's tmp_path can exceed the length limit of a Unix socket's path.
    with tempfile.TemporaryDirectory() as directory:
        monkeypatch.setenv("IPYTHONDIR", directory)
        manager = KernelManager(
            transport="ipc", ip=f"{directory}/k", connection_file=f"{directory}/k.json"
        )
        manager.kernel_spec_manager.kernel_dirs = []  # use this interpreter, not an installed spec
        manager.start_kernel()
        client = manager.client()
        client.start_channels()

        def execute_code(code):
            messages = []
            reply = client.execute_interactive(code, timeout=600, output_hook=messages.append)
            assert reply["content"]["status"] == "ok", reply["content"]["evalue"]
            contents = [message["content"] for message in messages]
            return [content["data"] for content in contents if "data" in content]

        try:
            client.wait_for_ready(120)
            yield execute_code
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


@pytest.mark.slow
def test_example_notebook_displays_every_figure_once(execute_cell):
    figure_count = 0
    for notebook_cell in json.loads(NOTEBOOK_PATH.read_text(encoding="utf-8"))["cells"]:
        if notebook_cell["cell_type"] != "code":
            continue
        code = "".join(notebook_cell["source"])
        bundles = execute_cell(code)
        images = [base64.b64decode(data["image/png"]) for data in bundles if "image/png" in data]
        assert [image[:4] for image in images] == [b"\x89PNG"] * code.count("mal.plot("), code
        figure_count += len(images)
    assert figure_count == 3


@pytest.mark.slow
def test_progress_is_displayed_in_a_kernel_and_then_cleared(execute_cell):
    execute_cell(
        "import mal_cli as mal, mal_cli.display.progress as p; p._REDRAW_INTERVAL_SECONDS = 0"
    )
    outputs = [data["text/plain"] for data in execute_cell("_ = mal.play(runs=2, steps=20)")]
    assert any("epsilon" in output and "left" in output for output in outputs)
    assert outputs[-1] == ""
    assert execute_cell("_ = mal.play(runs=2, steps=20, quiet=True)") == []


def test_progress_is_not_displayed_in_a_script(capsys, monkeypatch):
    monkeypatch.setattr("mal_cli.display.progress._LOG_INTERVAL_SECONDS", 0)
    mal_cli.play(runs=2, steps=20)
    assert capsys.readouterr().err == ""


def test_metrics_are_trace_keys_xarray_variables_and_dataframe_columns():
    trace = mal_cli.train(reward=["global", "difference"], worlds=3, generations=4)
    expected = trace["score"] / trace["ceiling"][:, None]
    np.testing.assert_array_equal(trace["fraction"], expected)
    assert "score" in trace and "fraction" in dict(trace) and "scores" not in trace
    with pytest.raises(KeyError):
        trace["scores"]
    selected = trace.to_xarray().fraction.sel(reward="difference", world=2, generation=4)
    assert selected == expected[1, 2, 3]
    dataframe = mal_cli.table(trace)
    assert dataframe["reward"].tolist() == ["global"] * 3 + ["difference"] * 3
    assert dataframe["mutation_scale"].dtype == float
    np.testing.assert_allclose(dataframe["fraction"], expected[..., -1].ravel(), rtol=1e-6)
    assert mal_cli.play(runs=2, steps=20).to_xarray().greedy_error.dims == ("epsilon", "run")


@pytest.mark.slow
def test_figures_are_displayed_in_a_loop_and_on_request(execute_cell):
    def count_images(code):
        return sum("image/png" in data for data in execute_cell(code))

    execute_cell("import mal_cli as mal; trace = mal.play(runs=2, steps=20, quiet=True)")
    assert count_images("for kind in 'curves', 'counts':\n    mal.plot(trace, kind=kind)") == 2
    assert count_images("figure = mal.plot(trace)\nfigure.show()") == 1
    assert count_images("figure") == 1
    assert count_images("_ = mal.plot(trace, out='a.png')") == 0
