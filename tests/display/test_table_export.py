"""Comparison tables in LaTeX and Markdown: bold rows, labels, escaping and notes."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mal_cli
from mal_cli.display.latex import escape_latex


def test_bold_row_is_significantly_better_than_all_rows_of_equal_budget(mal):
    def list_bold_rows(options):
        lines = mal(f"compare runs --metric played_error --format markdown {options}").stdout
        return [line.split(" | ")[0] for line in lines.splitlines() if "**" in line]

    mal_cli.play(epsilon=[0.01, 0.0101, 0.9], steps=300, runs=12, out="runs")
    mal_cli.play(epsilon=0.5, steps=200, runs=12, out="runs")
    assert list_bold_rows("--where epsilon=0.01,0.5,0.9 --label 0.01=low") == ["| low"]
    assert list_bold_rows("") == []
    assert (
        list_bold_rows("--where epsilon=0.01,0.5") == []
    ), "rows with different budgets are not compared"
    similar_group = mal("compare runs --baseline 0.01 --json").json["groups"][1]
    assert similar_group["verdict"] == "can't tell" and similar_group["runs_to_tell"] > 12
    assert (
        f"about {similar_group['runs_to_tell']:,} runs"
        in mal("compare runs --baseline 0.01").stdout
    )


def test_labelling_all_methods_hides_their_tuned_settings(mal):
    for reward, scale in ("global", 0.1), ("difference", 0.3):
        mal_cli.train(reward=reward, mutation_scale=scale, generations=2, worlds=2, out="runs")
    assert "mutation-scale" in mal("compare runs --label global=G").stdout
    assert "mutation-scale" not in mal("compare runs --label global=G --label difference=D").stdout


def test_latex_export_is_one_tabular_that_compiles_without_packages():
    trace = mal_cli.play(epsilon=[0.01, 0.9], steps=50, runs=6)
    label = {0.01: r"$D^{++}_α$ \$5", 0.9: 'ε−α ≤ 5% _#&"é~', "epsilon": "[Δ]"}
    mal_cli.compare(trace, baseline="0.01", label=label, math=True, out="t.tex")
    source = Path("t.tex").read_text()
    assert source.count(r"\begin{tabular}") == 1 and r"$D^{++}_{\alpha}$ \$5" in source
    if not shutil.which("pdflatex"):
        pytest.skip("no pdflatex")
    Path("p.tex").write_text(r"\documentclass{article}\begin{document}\input{t}\end{document}")
    process = subprocess.run(["pdflatex", "-interaction=nonstopmode", "p"], capture_output=True)
    assert process.returncode == 0, process.stdout


def test_bold_is_corrected_for_all_pairwise_comparisons():
    trace = mal_cli.play(epsilon=[0.1, 0.2, 0.3, 0.4, 0.5], steps=10, runs=40)
    noise = stats.norm.ppf((np.arange(40) + 0.5) / 40)
    # The two best means differ by 2.7 standard errors: p = 0.01, but ten pairs require p < 0.005.
    trace["greedy_error"][:] = 10 + np.array([0, 2.7 / 40**0.5, 5, 6, 7])[:, None]
    trace["greedy_error"][1:] += noise / noise.std(ddof=1)
    for where, is_bold in ("epsilon=0.1,0.2", True), ((), False):
        mal_cli.compare(trace, where=where, out="t.md")
        assert ("**" in Path("t.md").read_text()) is is_bold


@pytest.mark.parametrize(
    "text, expected",
    [
        ("a!`b?`", r"a!\textasciigrave{}b?\textasciigrave{}"),
        ("!‘a?“b", "!{}`a?{}``b"),
        ("a--b,,c''", "a-{}-b,{},c'{}'"),
    ],
)
def test_escaped_text_has_no_tex_ligatures(text, expected):
    assert escape_latex(text) == expected


def test_missing_interval_is_marked_and_explained(mal):
    result = mal("popgame --steps 10 --runs 1 --epsilon 0.1 --epsilon 0.2 --out t.h5")
    for output_format in "table", "latex", "markdown":
        comparison = mal(f"compare t.h5 --baseline 0.1 --format {output_format}")
        for output in result.stdout, comparison.stdout:
            assert output.count("n/a") > 2 and "n/a: too few runs differ" in output
    assert " - " not in mal("compare t.h5 --baseline 0.1 --format latex").stdout


def test_losses_of_different_rewards_get_no_verdict_or_ranking(mal):
    for rate in 0.01, 0.02:
        rewards = ["approx", "approx-std"]
        mal_cli.train(reward=rewards, learning_rate=rate, generations=5, worlds=12, out="runs")
    command_line = "compare runs --metric loss --where learning-rate=0.01"
    report = mal(command_line, "--baseline", "approx", "--json").json
    assert [group["verdict"] for group in report["groups"]] == ["baseline", None]
    assert "unit" in report["groups"][1]["reason"] and report["threshold"] is None
    assert "**" not in mal(command_line, "--format", "markdown").stdout
    assert "is better" not in mal(command_line).stdout
    same_reward_report = mal("compare runs --metric loss --baseline learning-rate=0.01 --json").json
    assert all(group["verdict"] for group in same_reward_report["groups"])
