"""What each command does: wires the packages below together."""
