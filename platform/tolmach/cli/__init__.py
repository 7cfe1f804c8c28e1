"""The commands. They load torch and Ray only once their flags are known to be good."""
