"""How often is a noisy curve called a double descent, when it is one and when it is not?

python -m benchmarks.descent_calibration [--curves 400]
"""

import argparse

import pandas as pd

from tests.support.descents import SHAPES, share_called

DESIGNS = [(8, 3), (12, 5), (12, 1), (40, 1)]
"""Points and seeds."""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--curves", type=int, default=400)
    curves = parser.parse_args().curves
    shares = {
        design: {name: share_called(shape, *design, curves) for name, shape in SHAPES.items()}
        for design in DESIGNS
    }
    print(pd.DataFrame(shares).rename_axis(columns=["points", "seeds"]).to_string(float_format="%.3f"))
