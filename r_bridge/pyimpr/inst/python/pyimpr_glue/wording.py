"""pyimp's messages, put in R's terms."""

import re

# Text in single quotes is a label or a name of the user's, and stays as it is.
_QUOTED = re.compile(r"""((?<!\w)'(?:[^'\\]|\\.)*'(?!\w)|"[^"]*'[^"]*")""")
_POSITION = re.compile(r"\b([Ss]ample|row|position|replication) (\d+)\b")
_ELEMENT = re.compile(r"\b(\w+)\[(\d+)\]")
_PHRASES = {
    r", counting from 0(,(?= ))?": "",
    r" \(R keeps samples last.*?\)": "",
    r"\bNaN \(a missing value\)|\bNaN\b|\bnan\b": "NA",
    r"\bTrue\b": "TRUE",
    r"\bFalse\b": "FALSE",
    r"\bNone\b": "NULL",
    r"\b(dict|mapping)\b": "named list",
    r"\bpyimp\.LongTable\b": "pyimp_long_table()",
    r"\b(?:pyimp\.)?(cpfa|tunecpfa|pficpfa|cpm|permutation_importance)\b": r"pyimp_\1()",
    r"\bwilks_importance\b": "pyimp_importance()",
    r"\bn_components\b": "nfac",
    r" A single sample is \[sample\]\.": "",
    r"\[": "c(",
    r"\]": ")",
}
_INTERVAL = re.compile(r"(in [\[(][^,]+, [^\])]+[\])](?=;))")


def reword(message: str, names: dict[str, str]) -> str:
    """Count positions from 1, and use R's names for arguments and constants."""
    parts = _QUOTED.split(message)
    parts[::2] = [
        "".join(
            piece if place % 2 else _translate(piece, names)
            for place, piece in enumerate(_INTERVAL.split(part))
        )
        for part in parts[::2]
    ]
    return "".join(parts)


def _translate(text: str, names: dict[str, str]) -> str:
    text = _POSITION.sub(lambda found: f"{found[1]} {int(found[2]) + 1}", text)
    text = _ELEMENT.sub(lambda found: f"element {int(found[2]) + 1} of {found[1]}", text)
    for pattern, replacement in _PHRASES.items():
        text = re.sub(pattern, replacement, text)
    return re.sub(r"\w+", lambda found: names.get(found[0], found[0]), text)
