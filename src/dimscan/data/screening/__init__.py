"""Signs that data would give a wrong count: odd values, extreme rows and leaks."""
