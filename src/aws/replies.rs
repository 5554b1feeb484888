//! Refuses replies that the SDK would accept to our harm, and mends those that it would refuse to our harm.

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    AfterDeserializationInterceptorContextRef, BeforeDeserializationInterceptorContextMut,
};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::config_bag::ConfigBag;
use http_body_util::{BodyExt, Limited};

/// A full page of instances with many interfaces each is about a third of this.
const LARGEST_REPLY: usize = 128 << 20;

/// The SDK reads a reply of any size, and reads XML that was cut short as a shorter list, in which a
/// running node would seem to be gone.
#[derive(Debug)]
pub(super) struct WholeReplies;

impl Intercept for WholeReplies {
    fn name(&self) -> &'static str {
        "WholeReplies"
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = context.response_mut().body_mut();
        let readable = std::mem::replace(body, SdkBody::taken()).map_frame(|frame| {
            frame
                .map_data(|bytes| if bytes.iter().any(is_forbidden) { escaped(&bytes).into() } else { bytes })
        });
        *body = SdkBody::from_body_1_x(Limited::new(readable, LARGEST_REPLY));
        Ok(())
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response();
        let body = response.body().bytes().unwrap_or_default().trim_ascii();
        let is_whole = if body.starts_with(b"<") { closes_its_root(body) } else { body.ends_with(b"}") };
        if response.status().is_success() && !is_whole {
            return Err("the reply is cut short, or is not from this API".into());
        }
        Ok(())
    }
}

/// A tag may hold any character, and XML may not. One such tag would hide every node of its listing.
fn is_forbidden(byte: &u8) -> bool {
    *byte < b' ' && !b"\t\n\r".contains(byte)
}

fn escaped(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(bytes.len());
    for byte in bytes {
        if is_forbidden(byte) {
            text.extend(format!("&#{byte};").bytes());
        } else {
            text.push(*byte);
        }
    }
    text
}

fn closes_its_root(xml: &[u8]) -> bool {
    let last_tag = xml.rsplit(|&byte| byte == b'<').next().unwrap_or_default();
    let name = last_tag.split(|byte| b" >".contains(byte)).next().unwrap_or_default();
    match name.strip_prefix(b"/") {
        Some(name) => name.ends_with(b"Response") && last_tag.ends_with(b">"),
        None => last_tag.ends_with(b"/>") && (name.ends_with(b"Response") || name.ends_with(b"Response/")),
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::config::{BehaviorVersion, Config, Credentials, Region};

    use super::*;

    #[tokio::test]
    async fn a_raw_control_character_in_a_tag_is_read() {
        let reply = "<DescribeSubnetsResponse><subnetSet><item><tagSet><item><value>a\u{1b}b</value></item>\
                     </tagSet></item></subnetSet></DescribeSubnetsResponse>";
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new("us-east-2"))
            .credentials_provider(Credentials::new("TEST", "test", None, None, "test"))
            .endpoint_url(format!("http://{}", listener.local_addr().unwrap()))
            .interceptor(WholeReplies);
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(move || async move { reply })).into_future(),
        );
        let listed = aws_sdk_ec2::Client::from_conf(config.build()).describe_subnets().send().await.unwrap();
        assert_eq!(listed.subnets()[0].tags()[0].value(), Some("a\u{1b}b"));
    }

    #[test]
    fn no_prefix_of_a_reply_passes_for_the_whole() {
        let reply = b"<DescribeInstancesResponse xmlns=\"x\"><reservationSet><item/></reservationSet></DescribeInstancesResponse>";
        assert!(closes_its_root(reply));
        assert!(closes_its_root(b"<CreateTagsResponse xmlns=\"x\"/>"));
        assert!((0..reply.len()).all(|length| !closes_its_root(&reply[..length])));
        assert!(!closes_its_root(b"<html><body>Sign in</body></html>"));
    }
}
