"""The guide's commands, as printed, give the exit codes and the lines that it shows."""

import re
from pathlib import Path

GUIDE = Path(__file__).parents[2] / "docs/guide.md"


def test_the_guide_goes_from_red_to_green(repository, server, scripted_model, tmp_path):
    # The fixtures stand for the first block, which has fixed ports and a folder in the reader's home.
    _, *blocks = re.findall(r"```(\w+)\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    running = {"UNTAKEN_DATA": str(tmp_path), "UNTAKEN_ENDPOINT": server, "OPENAI_BASE_URL": scripted_model}
    run, output, gates = "RUN", "", []

    for language, text in blocks:
        if language == "text":
            lines = (".*".join(map(re.escape, line.split("…"))) for line in text.splitlines())
            assert re.search("(?s:.*)".join(lines), output), output
            continue
        exits = int(found[1]) if (found := re.search(r"# exits (\d)$", text)) else 0
        is_ci = "untaken gate cases -- " in text
        output = repository.shell(text.replace("RUN", run), exits, **({} if is_ci else running))
        if "untaken runs" in text:
            [run] = re.findall(r"^([\da-f]{32}) .* success ", output, re.MULTILINE)
        if is_ci:
            gates.append(exits)

    assert gates == [1, 3, 0]
