"""The run counts in the summary of a trace."""

import mal_cli


def test_summary_excludes_unfinished_runs():
    trace = mal_cli.train(reward=["global", "difference"], generations=30, worlds=3)
    trace["done"][0, 1] = 10
    assert [row["runs"] for row in mal_cli.summarise(trace)["summary"]] == [2, 3]


def test_each_metric_has_a_separate_run_count_and_missing_values_are_explained(mal):
    command_line = "rovers train --generations 3 --size 100 --radius 1 --steps 10 --reward global"
    (summary,) = mal(command_line + " --json").json["summary"]
    output = mal(command_line).stdout
    assert (summary["runs"], summary["score"]["runs"], summary["fraction"]["runs"]) == (10, 10, 5)
    assert "5 runs have no fraction" in output and output.splitlines()[1].count("runs") == 2
    assert "5 more runs have no value: no POI can be scored" in mal("compare runs").stdout
