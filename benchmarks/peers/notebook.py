"""What an analyst does with an exported table: `notebook.py CASES.parquet [OUT.xlsx]`."""

import sys

import pandas as pd

cases = pd.read_parquet(sys.argv[1])
if sys.argv[2:]:
    cases.to_excel(sys.argv[2], engine="xlsxwriter")
else:
    import pingouin

    print(pingouin.partial_corr(cases, "unlabelled_pct", "swap_count", "duration_s"))
