"""The exact search: branch and bound over all subsets."""
