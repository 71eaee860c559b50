use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use super::{Fault, Proxy};

/// A server that echoes what it gets, and reports each piece on the channel first.
async fn echo_server() -> (SocketAddr, mpsc::UnboundedReceiver<Vec<u8>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addr = listener.local_addr().unwrap();
    let (report, received) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let report = report.clone();
            tokio::spawn(async move {
                let mut buffer = [0; 64];
                while let Ok(n @ 1..) = socket.read(&mut buffer).await {
                    let _ = report.send(buffer[..n].to_vec());
                    let _ = socket.write_all(&buffer[..n]).await;
                }
            });
        }
    });
    (addr, received)
}

async fn proxied_echo() -> (Proxy, TcpStream, mpsc::UnboundedReceiver<Vec<u8>>) {
    let (server, mut received) = echo_server().await;
    let proxy = Proxy::start(server).unwrap();
    let link = working_link(&proxy).await;
    received.recv().await.unwrap();
    (proxy, link, received)
}

async fn working_link(proxy: &Proxy) -> TcpStream {
    let mut link = TcpStream::connect(proxy.addr()).await.unwrap();
    assert_eq!(ask(&mut link, "hello").await, "hello");
    link
}

/// Empty if the link is closed.
async fn reply(link: &mut TcpStream) -> String {
    let mut buffer = [0; 64];
    let n = link.read(&mut buffer).await.unwrap_or(0);
    String::from_utf8(buffer[..n].to_vec()).unwrap()
}

async fn ask(link: &mut TcpStream, request: &str) -> String {
    link.write_all(request.as_bytes()).await.unwrap();
    reply(link).await
}

#[tokio::test]
async fn links_and_round_trips_are_counted() {
    let (proxy, mut link, _) = proxied_echo().await;
    assert_eq!(ask(&mut link, "again").await, "again");
    let counts = proxy.counts();
    assert_eq!((counts.links, counts.open_links), (1, 1));
    assert_eq!(counts.round_trips, 2);
    drop(link);
    proxy.wait_for(|counts| counts.open_links == 0).await;
}

#[tokio::test]
async fn a_cut_closes_existing_links_only() {
    let (proxy, mut link, _) = proxied_echo().await;
    proxy.cut().await;
    assert_eq!(proxy.counts().open_links, 0);
    assert_eq!(reply(&mut link).await, "");
    working_link(&proxy).await;
}

#[tokio::test]
async fn a_lost_reply_was_served_and_a_lost_request_was_not() {
    for (fault, served) in [(Fault::LoseReply, true), (Fault::LoseRequest, false)] {
        let (proxy, mut link, mut received) = proxied_echo().await;
        proxy.on_request("commit", fault);
        assert_eq!(ask(&mut link, "insert").await, "insert");
        received.recv().await.unwrap();
        assert_eq!(ask(&mut link, "COMMIT;").await, "");
        assert_eq!(received.try_recv().is_ok(), served);
        assert_eq!(proxy.counts().faults, 1);
        let mut next = working_link(&proxy).await;
        assert_eq!(ask(&mut next, "commit").await, "commit");
    }
}

#[tokio::test]
async fn a_held_reply_arrives_on_resume() {
    let (proxy, mut link, _) = proxied_echo().await;
    proxy.on_request("", Fault::HoldReply);
    link.write_all(b"slow").await.unwrap();
    proxy.wait_for(|counts| counts.faults == 1).await;
    working_link(&proxy).await;
    assert!(link.try_read(&mut [0]).is_err());
    proxy.resume();
    assert_eq!(reply(&mut link).await, "slow");
}

#[tokio::test]
async fn a_reply_is_cut_at_the_exact_byte() {
    let (proxy, mut link, _) = proxied_echo().await;
    proxy.cut_after_reply_bytes(5);
    assert_eq!(ask(&mut link, "abc").await, "abc");
    assert_eq!(ask(&mut link, "defg").await, "de");
    assert_eq!(reply(&mut link).await, "");
    working_link(&proxy).await;
}

#[tokio::test]
async fn silence_spares_new_links() {
    let (proxy, mut link, mut received) = proxied_echo().await;
    proxy.silence();
    link.write_all(b"unheard").await.unwrap();
    working_link(&proxy).await;
    assert_eq!(received.recv().await.unwrap(), b"hello");
    assert!(received.is_empty());
    proxy.resume();
    assert_eq!(reply(&mut link).await, "unheard");
}

#[tokio::test]
async fn a_hold_spares_existing_links() {
    let (proxy, mut link, mut received) = proxied_echo().await;
    proxy.hold_new_links();
    let mut held = TcpStream::connect(proxy.addr()).await.unwrap();
    held.write_all(b"held").await.unwrap();
    proxy.wait_for(|counts| counts.links == 2).await;
    assert_eq!(ask(&mut link, "old").await, "old");
    assert_eq!(received.recv().await.unwrap(), b"old");
    assert!(received.is_empty());
    proxy.resume();
    assert_eq!(reply(&mut held).await, "held");
}

#[tokio::test]
async fn only_new_links_follow_a_new_target() {
    let (proxy, mut link, mut first) = proxied_echo().await;
    let (server, mut second) = echo_server().await;
    proxy.retarget(server);
    working_link(&proxy).await;
    ask(&mut link, "old").await;
    assert_eq!(first.recv().await.unwrap(), b"old");
    assert_eq!(second.recv().await.unwrap(), b"hello");
}

#[tokio::test]
async fn a_reply_takes_at_least_the_delay() {
    let (proxy, mut link, _) = proxied_echo().await;
    let delay = Duration::from_millis(30);
    proxy.delay_replies(delay);
    let start = Instant::now();
    assert_eq!(ask(&mut link, "late").await, "late");
    assert!(start.elapsed() >= delay);
}

#[tokio::test]
async fn dropping_the_proxy_closes_its_links() {
    let (proxy, mut link, _) = proxied_echo().await;
    drop(proxy);
    assert_eq!(reply(&mut link).await, "");
}
