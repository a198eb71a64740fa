"""The command line: one file for each verb. A verb imports what it needs when it runs."""
