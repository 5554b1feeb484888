// The replies of the dashboard's API, as far as the page reads them.

export interface Zone {
  zone: string | null;
  status: string;
  label: string;
  evidence: string | null;
  detail: string | null;
  age_seconds: number;
}

export interface Cell {
  region: string;
  status: string | null;
  label: string;
  age_seconds: number | null;
  stale: boolean;
  probing: boolean;
  zones: Zone[];
}

export interface Row {
  instance_type: string;
  cloud: string;
  accelerator: string | null;
  accelerator_count: number | null;
  regions: Cell[];
}

export interface State {
  regions: { cloud: string; region: string }[];
  instance_types: Row[];
  refresh_every_seconds: number | null;
  sweeping: boolean;
  sandbox: boolean;
  problem: string | null;
  budget: { hourly: number; spent: number };
  access: { token: boolean; sign_in: boolean; user: string | null; csrf_token: string | null };
}
