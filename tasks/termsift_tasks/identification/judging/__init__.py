"""Whether one equation may stand alone, and the committee that answers if it may not."""
