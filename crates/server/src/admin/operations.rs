//! The calls that change a cluster, and those that follow the changes.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use quorate_cluster::{Goal, OperationId};
use quorate_replication::NodeId;
use quorate_storage::GroupId;

use super::api::{Balancing, HandOver, Leader, MoveSlots, Operation, Plan, Rebalance, RemoveNode};
use super::input::{Body, Id, NoOptions, Options};
use super::{Answer, Problem, Shared};
use crate::Server;

#[derive(utoipa::IntoResponses)]
pub(super) enum Started {
    /// The plan of a dry run.
    #[response(status = OK)]
    Planned(Plan),
    /// The operation has started.
    #[response(status = ACCEPTED)]
    Running(Operation),
}

impl IntoResponse for Started {
    fn into_response(self) -> Response {
        match self {
            Self::Planned(plan) => Json(plan).into_response(),
            Self::Running(operation) => {
                let location = [(header::LOCATION, format!("/v1/operations/{}", operation.id))];
                (StatusCode::ACCEPTED, location, Json(operation)).into_response()
            }
        }
    }
}

async fn start(server: &Server, goal: Goal, is_dry_run: bool) -> Result<Started, Problem> {
    Ok(if is_dry_run {
        Started::Planned(server.node.plan(goal).await?.into())
    } else {
        Started::Running(server.node.submit(goal).await?.into())
    })
}

/// Moves slots to a group.
#[utoipa::path(
    post, path = "/v1/slots/move", tag = "operations", request_body = MoveSlots, responses(Started)
)]
pub(super) async fn move_slots(
    State(server): Shared,
    Body(call): Body<MoveSlots>,
) -> Result<Started, Problem> {
    let goal = Goal::MoveSlots { slots: call.slots.0, to: GroupId(call.to_group) };
    start(&server, goal, call.dry_run).await
}

/// Evens out led slots and replicas over the nodes.
#[utoipa::path(
    post, path = "/v1/rebalance", tag = "operations", request_body = Rebalance, responses(Started)
)]
pub(super) async fn rebalance(
    State(server): Shared,
    Body(call): Body<Rebalance>,
) -> Result<Started, Problem> {
    start(&server, Goal::Rebalance { by: call.by.into() }, call.dry_run).await
}

/// Drains and removes a node, or replaces a dead one's replicas.
#[utoipa::path(
    delete, path = "/v1/nodes/{id}", tag = "operations",
    params(("id" = u32, Path), RemoveNode), responses(Started)
)]
pub(super) async fn remove_node(
    State(server): Shared,
    Id(node): Id<NodeId>,
    Options(RemoveNode { allow_fewer_copies, dry_run }): Options<RemoveNode>,
) -> Result<Started, Problem> {
    start(&server, Goal::RemoveNode { node, allow_fewer_copies }, dry_run).await
}

/// Hands a group's leadership over.
#[utoipa::path(
    post, path = "/v1/groups/{id}/leader", tag = "leaders", params(("id" = u32, Path)),
    request_body = HandOver,
    responses((status = OK, description = "The new leader serves.", body = Leader))
)]
pub(super) async fn hand_over(
    State(server): Shared,
    Id(group): Id<GroupId>,
    Body(call): Body<HandOver>,
) -> Answer<Leader> {
    Ok(Json(Leader { leader: server.node.hand_over(group, call.node.map(NodeId)).await?.0 }))
}

/// Pauses or resumes the automatic balancing of leaders.
#[utoipa::path(
    put, path = "/v1/balancing", tag = "leaders", request_body = Balancing,
    responses((status = OK, description = "The new setting.", body = Balancing))
)]
pub(super) async fn set_balancing(
    State(server): Shared,
    Body(call): Body<Balancing>,
) -> Answer<Balancing> {
    server.node.pause_balancing(call.paused).await?;
    Ok(Json(call))
}

/// Lists the latest operations.
#[utoipa::path(
    get, path = "/v1/operations", tag = "operations", operation_id = "list_operations",
    responses((status = OK, description = "The newest is first.", body = Vec<Operation>))
)]
pub(super) async fn list(State(server): Shared) -> Answer<Vec<Operation>> {
    server.node.catalog().ok_or_else(Problem::starting)?;
    Ok(Json(server.node.operations().into_iter().map(Into::into).collect()))
}

/// Shows an operation's progress.
#[utoipa::path(
    get, path = "/v1/operations/{id}", tag = "operations", operation_id = "show_operation",
    params(("id" = u64, Path)),
    responses((status = OK, description = "The operation.", body = Operation))
)]
pub(super) async fn show(State(server): Shared, Id(id): Id<OperationId>) -> Answer<Operation> {
    Ok(Json(server.node.operation(id)?.into()))
}

/// Cancels an operation. What has already moved stays where it is.
#[utoipa::path(
    delete, path = "/v1/operations/{id}", tag = "operations", operation_id = "cancel_operation",
    params(("id" = u64, Path)),
    responses((status = OK, description = "The cancelled operation.", body = Operation))
)]
pub(super) async fn cancel(
    State(server): Shared,
    Id(id): Id<OperationId>,
    _: Options<NoOptions>,
) -> Answer<Operation> {
    Ok(Json(server.node.cancel(id).await?.into()))
}
