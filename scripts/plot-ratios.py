#!/usr/bin/python3
"""Prints docs/ratios.svg, from the table under "Speed" in the README."""

import re
from html import escape
from pathlib import Path

WIDTH, LABEL_WIDTH, ROW_HEIGHT, TOP = 980, 570, 26, 40


def main() -> None:
    readme = (Path(__file__).resolve().parents[1] / "README.md").read_text()
    # Of a range, the bar shows the lower end.
    rows = re.findall(r"^\| (.+) \| ([\d.]+)(.*) \|$", readme, re.MULTILINE)
    scale = (WIDTH - LABEL_WIDTH - 80) / max(float(low) for _, low, _ in rows)
    height = TOP + ROW_HEIGHT * len(rows) + 10
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"',
          'font-family="sans-serif" font-size="13" fill="#222">')
    print('<rect width="100%" height="100%" fill="#fff"/>')
    print(f'<text x="{LABEL_WIDTH}" y="22" font-weight="bold">Times as fast as the peer',
          '(dashed line), on one core</text>')
    for number, (label, low, rest) in enumerate(rows):
        top, length = TOP + ROW_HEIGHT * number, round(float(low) * scale)
        print(f'<text x="{LABEL_WIDTH - 10}" y="{top + 14}" text-anchor="end">'
              f'{escape(label.replace("`", ""))}</text>')
        print(f'<rect x="{LABEL_WIDTH}" y="{top}" width="{length}" height="18" fill="#2a7ab0"/>')
        print(f'<text x="{LABEL_WIDTH + length + 6}" y="{top + 14}">{low}{escape(rest)}</text>')
    print(f'<path d="M{LABEL_WIDTH + round(scale)} {TOP - 8}V{height - 8}" stroke="#222"',
          'stroke-dasharray="3"/>\n</svg>')


if __name__ == "__main__":
    main()
