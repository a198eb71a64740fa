"""Tables, plots and the HTML page, drawn from a result alone."""
