"""`Spool` under the name by which the manifests import it."""

from ..._base.scratch import Spool as Spool
