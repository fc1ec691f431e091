"""From a log in any form to lines with times, levels and patterns."""
