"""Where a function crosses zero. Loading scipy.optimize takes longer than most commands' work."""

from collections.abc import Callable

TOLERANCE = 1e-11


def root(function: Callable[[float], float], low: float, high: float) -> float:
    """Of a rising function; the nearer end if it does not cross zero between them.

    Inverse quadratic interpolation where it is safe, and else bisection. Source: Chandrupatla
    (1997), Advances in Engineering Software 28:145.
    """
    if (f_far := function(low)) >= 0:
        return low
    if (f_new := function(high)) <= 0:
        return high
    # The root lies between the newest point and the far one.
    far, new, share = low, high, 0.5
    while abs(far - new) > 2 * (margin := TOLERANCE + 1e-15 * abs(new)) and f_new != 0:
        least = margin / abs(far - new)
        tried = new + min(max(share, least), 1 - least) * (far - new)
        f_tried = function(tried)
        if (f_tried > 0) != (f_new > 0):
            far, new = new, far
            f_far, f_new = f_new, f_far
        old, f_old = new, f_new
        new, f_new = tried, f_tried
        along, risen = (new - far) / (old - far), (f_new - f_far) / (f_old - f_far)
        share = 0.5
        if risen**2 < along and (1 - risen) ** 2 < 1 - along:
            share = f_new / (f_far - f_new) * f_old / (f_far - f_old)
            share += (old - new) / (far - new) * f_new / (f_old - f_new) * f_far / (f_old - f_far)
    return float(new if abs(f_new) < abs(f_far) else far)
