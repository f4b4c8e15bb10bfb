"""Conversion of Unicode text to LaTeX that compiles without packages."""

import re

from ..analysis.display_options import MATH_DELIMITER

# Each character is followed by the name of its math-mode command.
_GREEK_LETTERS = (
    "α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta ι iota κ kappa "
    "λ lambda μ mu µ mu ν nu ξ xi π pi ρ rho σ sigma ς varsigma τ tau υ upsilon φ varphi ϕ phi "
    "χ chi ψ psi ω omega Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Υ Upsilon Φ Phi "
    "Ψ Psi Ω Omega "
)
_MATH_SYMBOLS = (
    "± pm × times · cdot ≤ leq ≥ geq ≠ neq ≈ approx ∼ sim ∞ infty → rightarrow ← leftarrow "
    "↑ uparrow ↓ downarrow ∈ in √ surd ∂ partial ∇ nabla ∑ sum ∗ ast ★ star ℓ ell ∝ propto"
)
_TOKENS = (_GREEK_LETTERS + _MATH_SYMBOLS).split()
_REPLACEMENTS = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[]*"},  # else parsed as arguments of a preceding \\
    **{char: f"$\\{name}$" for char, name in zip(_TOKENS[::2], _TOKENS[1::2], strict=True)},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
    **{char: f"$^{{{base}}}$" for char, base in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)},
    **{char: f"$_{digit}$" for digit, char in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "−": "$-$",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "…": r"\ldots{}",
    **dict(zip("‘’“”", ("`", "'", "``", "''"), strict=True)),
}
# Matches the first character of a TeX ligature, such as -- for a dash or !` for ¡.
_LIGATURE = re.compile("-(?=-)|,(?=,)|[!?‘“](?=[‘“])|['’”](?=['’”])")


def _escape_formula(formula: str) -> str:
    """Replace the non-ASCII characters of `formula` with commands, and escape %, # and &."""
    tokens = (char if char.isascii() else _REPLACEMENTS.get(char, char) for char in formula)
    converted = "".join(
        "{" + token.strip("$") + "}" if len(token) > 1 else token for token in tokens
    )
    return re.sub(r"(?<!\\)([%#&])", r"\\\1", converted)


def _escape_text_mode(text: str) -> str:
    """Escape the special characters of `text`, and break its ligatures with empty groups."""
    return "".join(
        _REPLACEMENTS.get(char, char) + ("{}" if _LIGATURE.match(text, index) else "")
        for index, char in enumerate(text)
    )


def escape_latex(text: str) -> str:
    """Return `text` as LaTeX source, with its delimited formulas in math mode."""
    segments = text.split(MATH_DELIMITER)
    segments[::2] = map(_escape_text_mode, segments[::2])
    segments[1::2] = map(_escape_formula, segments[1::2])
    return "$".join(segments)
