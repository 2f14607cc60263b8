"""One flat node table, its traversal, and the growers for forests and boosting."""
