"""Order lines: logged, given or generated."""
