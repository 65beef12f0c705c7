"""An assignment with only unit-test and manual criteria."""
