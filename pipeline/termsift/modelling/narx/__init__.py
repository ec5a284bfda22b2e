"""NARX models: equations for the next sample of each output."""
