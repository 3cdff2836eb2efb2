use hyper::server::conn::AddrStream;
use hyper::service::{make_service_fn, service_fn};
use hyper::{Body, Error, Request, Response, Server};
use std::net::IpAddr;

async fn hello(client: IpAddr, request: Request<Body>) -> Result<Response<Body>, Error> {
    let body = hyper::body::to_bytes(request.into_body()).await?;
    Ok(Response::new(format!("hello {client} {}", String::from_utf8_lossy(&body)).into()))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = ([127, 0, 0, 1], std::env::var("PORT")?.parse()?).into();
    let service = make_service_fn(|stream: &AddrStream| {
        let client = stream.remote_addr().ip();
        async move { Ok::<_, Error>(service_fn(move |request| hello(client, request))) }
    });
    Ok(tokio::runtime::Runtime::new()?.block_on(async { Server::bind(&address).serve(service).await })?)
}
