"""What every job needs: its Context, dispatch, roles, the grammar, retries and the audit trail."""
