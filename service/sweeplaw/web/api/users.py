"""Users and their tokens."""

from fastapi import APIRouter

from sweeplaw.actions import users
from sweeplaw.records import NewUser, Users
from sweeplaw.spec.labels import UserName
from sweeplaw.web.api.schemas import document_body
from sweeplaw.web.dependencies import Caller, Document

router = APIRouter(tags=["users"])


@router.get("/users")
def list_users(caller: Caller) -> Users:
    return users.list_users(caller)


@router.post("/users", status_code=201, openapi_extra=document_body(UserName, "name: newcomer\n"))
def add_user(caller: Caller, document: Document) -> NewUser:
    """For the administrator. A user whose token has been revoked gets a new one."""
    return users.add_user(caller, UserName.read(document).name)


@router.delete("/users/{name}", status_code=204)
def revoke_user(caller: Caller, name: str) -> None:
    """For the administrator. It ends their token and their browsers' sessions. Their sweeps go on."""
    users.revoke_user(caller, name)
