"""Cases with known answers, which `emulab validate` runs on the machine at hand."""
