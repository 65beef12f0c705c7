"""The zombie-maze assignment (after a UC Irvine project in Malmo)."""
