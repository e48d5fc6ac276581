"""Deformable patch metric learning (Bak and Carr, WACV 2016). Equation numbers are that paper's."""
