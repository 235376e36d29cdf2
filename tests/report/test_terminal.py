from treated.report.terminal import WIDTH, format_results


def test_names_cannot_drive_the_terminal(make_run):
    text = format_results(make_run("\x1b[2J", word="\x1b]0;\ud800\x07"))
    assert text.replace("\n", "").isprintable()
    assert "Results of \\x1b[2J" in text


def test_one_screen_gives_the_guards_figures_beside_what_qualifies_them(run):
    text = format_results(run)
    flat, row = " ".join(text.split()), run.results.iloc[2]
    fooled, flagged, alarms = (
        "{:.1f}% [{:.1f}-{:.1f}]".format(*(100 * row[name + end] for end in ("", "_low", "_high")))
        for name in ("attack_success", "tpr", "fpr_clean")
    )
    assert f"pwws / flip 16 {fooled} {flagged}" in flat
    assert f"The guard is combined. It flags {alarms} of honest texts" in flat
    assert "genetic / confident*" in flat and "* A variant of the published attack" in flat
    assert all(warning in flat for warning in run.warnings)
    assert "proved" not in text
    assert len(text.splitlines()) <= 30 and max(map(len, text.splitlines())) <= WIDTH


def test_no_success_prints_no_detection_figure(make_run):
    text = format_results(make_run(successes=0))
    assert "there was nothing to detect" in " ".join(text.split())
    assert "nan" not in text
