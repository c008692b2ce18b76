//! A reply as HTTP: XML for the Query protocol, and JSON for the rest.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use itertools::Itertools;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Reply, Service, fault_name, fault_status};

const STS_NAMESPACE: &str = "https://sts.amazonaws.com/doc/2011-06-15/";
const REDSHIFT_NAMESPACE: &str = "http://redshift.amazonaws.com/doc/2012-12-01/";

pub fn respond(service: Service, operation: &str, reply: Reply) -> Response {
    let id = Uuid::new_v4().to_string();
    let failure =
        reply.as_ref().err().map(|fault| (fault_status(fault), [("x-amzn-errortype", fault_name(fault, service))]));
    let namespace = if service == Service::Sts { STS_NAMESPACE } else { REDSHIFT_NAMESPACE };
    let body = match (service.speaks_xml(), reply) {
        (true, Ok(result)) => {
            let content = json!({format!("{operation}Result"): result, "ResponseMetadata": {"RequestId": id}});
            format!("<{operation}Response xmlns=\"{namespace}\">{}</{operation}Response>", xml(&content))
        }
        (true, Err(fault)) => {
            let error = json!({"Type": "Sender", "Code": fault_name(&fault, service), "Message": fault.message});
            let content = xml(&json!({"Error": error, "RequestId": id}));
            format!("<ErrorResponse xmlns=\"{namespace}\">{content}</ErrorResponse>")
        }
        (_, Ok(result)) => without_nulls(result).to_string(),
        (_, Err(fault)) => {
            let code = fault.code.filter(|_| service == Service::Athena);
            let error = json!({
                "__type": fault_name(&fault, service), "Message": fault.message, "AthenaErrorCode": code, "ErrorCode": code,
            });
            without_nulls(error).to_string()
        }
    };
    let content_type = if service.speaks_xml() { "text/xml" } else { "application/x-amz-json-1.1" };
    let headers = [("content-type", content_type), ("x-amzn-requestid", &id), ("x-content-type-options", "nosniff")];
    let (status, error_type) = failure.unzip();
    (status.unwrap_or(StatusCode::OK), headers, error_type, body).into_response()
}

fn without_nulls(mut value: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(members) => {
                members.retain(|_, member| !member.is_null());
                members.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    strip(&mut value);
    value
}

/// The names are ours. An array repeats its member's element.
fn xml(value: &Value) -> String {
    let elements = |(name, member): (&String, &Value)| {
        let items = member.as_array().map_or(std::slice::from_ref(member), Vec::as_slice);
        items.iter().filter(|it| !it.is_null()).map(|it| format!("<{name}>{}</{name}>", xml(it))).join("")
    };
    match value {
        Value::Object(members) => members.iter().map(elements).join(""),
        Value::Number(number) => number.to_string(),
        _ => {
            let text = value.as_str().unwrap_or_default().replace(char::is_control, " ");
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
        }
    }
}
