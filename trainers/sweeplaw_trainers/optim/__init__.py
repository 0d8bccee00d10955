"""Update rules, each written once for lone and packed runs."""
