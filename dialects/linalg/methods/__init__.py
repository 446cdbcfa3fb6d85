"""How the factorisations are computed: the expansions of the ops in the folder above."""
