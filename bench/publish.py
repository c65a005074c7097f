"""Writing results into the docs, and drawing the chart."""

import re
import subprocess
import sys
from html import escape
from statistics import median

from .peers import ROOT
from .race import Ratio, Result

PAGE, SUMMARY = ROOT / "docs/benchmarks.md", ROOT / "docs/performance.md"
BAR_START, BAR_ROOM, LINE = 370, 260, 26


def _replace(text: str, name: str, table: list[str]) -> str:
    """Replaces the table that follows a comment with this name."""
    pattern = rf"(<!-- {re.escape(name)} -->\n)(\|.*\n)*"
    return re.sub(pattern, lambda found: found[1] + "\n".join(table) + "\n", text)


def _chart(headlines: list[tuple[Result, Ratio]]) -> str:
    scale = BAR_ROOM / max(max(ratio.rounds) for _, ratio in headlines)
    height = LINE * (len(headlines) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 {height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{BAR_START}" y="20" font-weight="bold">'
        "Times as fast as the best other loader, on 2 cores: median and range</text>",
    ]
    for nth, (result, ratio) in enumerate(headlines):
        y, middle = LINE * (nth + 2), median(ratio.rounds)
        low, high = (BAR_START + scale * end(ratio.rounds) for end in (min, max))
        work, peer = (escape(text.replace("`", "")) for text in (result.work, ratio.peer))
        parts += [
            f'<text x="{BAR_START - 8}" y="{y}" text-anchor="end">{work}</text>',
            f'<path d="M{BAR_START} {y - 4.5}h{scale * middle:.0f}" '
            'stroke="#8be" stroke-width="17"/>',
            f'<path d="M{low:.0f} {y - 4.5}H{high:.0f}" stroke="black"/>',
            f'<text x="{high + 8:.0f}" y="{y}">{middle:.1f}x {peer}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def _versions() -> list[str]:
    """Of the peers, each from its own environment."""
    here = "h5py torch hidefix scdataset datasets pyarrow vortex-data numpy pandas scipy"
    here += " tensorstore nibabel"
    others = {"annbatch": "annbatch", "pyg": "torch-geometric pyg-lib", "dgl": "dgl"}
    others["video"] = "av torchcodec"
    others["tokens"] = "tokenizers"
    others["media"] = "torchvision pillow simplejpeg webdataset nvidia-dali-cuda120 soundfile soxr"
    pythons = {sys.executable: here} | {
        f"{ROOT}/.bench/{own}/bin/python": names for own, names in others.items()
    }
    code = "import sys, importlib.metadata as m; "
    code += "print(*(f'{n} {m.version(n)}' for n in sys.argv[1:]), sep=', ')"
    found = [
        subprocess.check_output([python, "-c", code, *names.split()], text=True).strip()
        for python, names in pythons.items()
    ]
    return ["| Peers |", "|---|", f"| {', '.join(found)} |"]


def publish(sections: dict[str, dict[str, list[Result]]]) -> None:
    """Takes the results of each row, by section."""
    page, headlines = PAGE.read_text(), []
    for section, rows in sections.items():
        table = ["| `ROWS=` | Work | batchwell | Compared |", "|---|---|---|---|"]
        for row, results in rows.items():
            for result in results:
                compared = "<br>".join(result.comparisons())
                table.append(f"| `{row}` | {result.work} | {result.figure()} | {compared} |")
                headlines += [(result, ratio) for ratio in result.ratios if ratio.is_headline]
        page = _replace(page, section, table)
    PAGE.write_text(_replace(page, "versions", _versions()))
    SUMMARY.with_suffix(".svg").write_text(_chart(headlines))
    table = ["| On 2 cores | Against the best other loader |", "|---|---|"]
    table += [f"| {of.work} | {median(to.rounds):.1f}x {to.peer} |" for of, to in headlines]
    SUMMARY.write_text(_replace(SUMMARY.read_text(), "headlines", table))
