"""How a figure is put in print."""

from prodroma.stats.estimate import Estimate


def number(value: float | None, style: str) -> str:
    if value is None:
        return "–"
    if style == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}" if value < 0.1 else f"{value:.2f}"
    if style == "g":
        style = ",.0f" if abs(value) >= 1000 else ".1f" if abs(value) >= 10 else ".3g"
    text = format(value, style)
    is_zero = not text.strip("-0.%")
    return text.lstrip("-") if is_zero else text.replace("-", "−", 1) if text[0] == "-" else text


def p_words(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {number(p, 'p')}"


def signed(change: float) -> str:
    """A change, with its plus or minus."""
    text = number(change, ".2f" if 0.005 <= abs(change) < 1 else "g")
    return f"+{text}" if change > 0 else text


def interval(figure: Estimate, style: str, lead: str = "") -> str:
    if figure.low is None and figure.high is None:
        return number(figure.estimate, style)
    return (
        f"{number(figure.estimate, style)} ({lead}{number(figure.low, style)} to "
        f"{number(figure.high, style)})"
    )
