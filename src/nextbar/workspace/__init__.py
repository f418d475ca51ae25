"""All that knows of DVC: the paths, parameters, runner and stamps of a workspace."""
