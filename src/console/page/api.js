// Calls to knap. The link carries a token in its fragment, which browsers send to no server. It is
// moved to storage that only this origin reads; a cookie would go to every port of the host.

const STORED = 'knap-token';
const POLL_MS = 1000;

export function takeToken() {
  if (location.hash.startsWith('#token=')) {
    localStorage.setItem(STORED, location.hash.slice('#token='.length));
    history.replaceState(null, '', '#/services');
  }
}

export async function send(path, options) {
  const headers = {Authorization: `Bearer ${localStorage.getItem(STORED)}`};
  const response = await fetch(path, {...options, headers}).catch(() => {
    throw new Error('knap does not answer. The page keeps trying.');
  });
  if (response.status === 401) {
    throw new Error('This link has expired. `knap console` prints a new one.');
  }
  if (!response.ok) {
    throw new Error((await response.json()).message);
  }
  return response;
}

export async function call(path, options) {
  return (await send(`/knap/v1/console/${path}`, options)).json();
}

function notify(text) {
  const notice = document.getElementById('notice');
  notice.hidden = !text;
  notice.textContent = text;
}

// Runs `step` again and again while the page can be seen, until `signal` aborts.
export async function poll(signal, step) {
  notify('');
  while (!signal.aborted) {
    if (!document.hidden) {
      const problem = await step().then(() => '', error => error.message);
      if (!signal.aborted) {
        notify(problem);
      }
    }
    await new Promise(resolve => setTimeout(resolve, POLL_MS));
  }
}
